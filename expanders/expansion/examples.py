"""Example requests for the built-in ops. They are those of fixtures/, which are installed too."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

from expanders.expansion import catalogue
from expanders.expansion.op import Op
from expanders.ir import dtypes
from expanders.support import files
from expanders.wire.document import Json, parse


def requests_of(cell: Op, float_dtype: str | None = None) -> list[Json]:
    """With a `float_dtype`, it takes the place of every float type. A plugin's op has no examples."""
    if not catalogue.is_builtin(cell):
        return []
    # fixtures/ lies beside schemas/, in a checkout and in an installed package.
    folder = (
        Path(import_module("expanders.schemas").__path__[0]).resolve().with_name("fixtures")
        / cell.name.lower()
    )
    requests: list[Json] = []
    for path in sorted(folder.glob("*.json")):
        if not files.is_expected(path.name):
            request = parse(path.read_bytes())
            request = _retyped(request, float_dtype) if float_dtype else request
            if request not in requests:
                requests.append(request)
    return requests


def _retyped(value: Any, dtype: str) -> Any:
    if isinstance(value, dict):
        return {key: _retyped(each, dtype) for key, each in value.items()}
    if isinstance(value, list):
        return [_retyped(each, dtype) for each in value]
    return dtype if isinstance(value, str) and value in dtypes.FLOATS else value
