"""Requests from the notation that `gkernel show` prints: f16[32,768], and epsilon=1e-5."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from expanders.ir import dtypes, formats
from expanders.support.errors import InvalidRequest, brief
from expanders.wire.document import Json

_TENSOR = re.compile(r"\s*(\w+)\s*\[\s*((?:-?\d{1,18}\s*(?:[,x]\s*|(?=\])))*)\](?:@(\w+))?\s*")
_DTYPES = {
    **{name: name for name in dtypes.ALL},
    **{short: name for name, short in dtypes.ABBREVIATION.items()},
}
_WORDS = {"true": True, "false": False, "null": None}


def tensor(text: str) -> Json:
    match = _TENSOR.fullmatch(text)
    if not match:
        raise InvalidRequest(f"a tensor is written like f32[8,128] or f16[2,4,4,3]@NHWC, got {brief(text)}")
    dtype, sizes, format = match.groups()
    if dtype.lower() not in _DTYPES:
        raise InvalidRequest(
            f"a dtype is one of {', '.join(dtypes.ABBREVIATION.values())}, got {brief(dtype)}"
        )
    return {
        "shape": [int(size) for size in re.findall(r"-?\d+", sizes)],
        "data_type": _DTYPES[dtype.lower()],
        "format": formats.canonical(format or formats.DEFAULT),
    }


def attr_value(text: str) -> Any:
    text = text.strip()
    if "," in text or text.startswith(("[", "(")):
        return [_scalar(item.strip()) for item in text.strip("[]()").split(",") if item.strip()]
    return _scalar(text)


def _scalar(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text.strip("\"'"))


def request(
    name: str, process: str, inputs: Sequence[Json], attrs: Json, outputs: Sequence[Json], flat: bool
) -> Json:
    info: Json = {"name": name, "process": process}
    if flat:
        info["attr"] = [
            {"name": key, "value": value, "data_type": _tag(value)} for key, value in attrs.items()
        ]
        info["input_desc"] = [[_in_flat_form(each)] for each in inputs]
    else:
        info["attr"] = [{key: value} for key, value in attrs.items()]
        info["input_desc"] = list(inputs)
    if outputs:
        info["output_desc"] = [_in_flat_form(each) if flat else each for each in outputs]
    return info if flat else {"expand_info": info}


def _in_flat_form(description: Json) -> Json:
    return {**description, "shape": description["shape"] or [1]}


def _tag(value: Any) -> str:
    if isinstance(value, list):
        return "listStr" if value and isinstance(value[0], str) else "listInt"
    return "str" if value is None else type(value).__name__
