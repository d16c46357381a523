"""The `onnx` extra: ONNX nodes onto our ops, and our graphs onto ONNX."""

from importlib.util import find_spec

from expanders.support.errors import InvalidSetting


class MissingExtra(InvalidSetting, ImportError):  # type: ignore[misc]
    def __init__(self, package: str) -> None:
        super().__init__(f"this needs {package}; run: pip install 'graph-kernel-expander[onnx]'")


if find_spec("onnx") is None:
    raise MissingExtra("onnx")

# Ours are declared before a plugin can declare any, so that a plugin's stands over them.
from expanders.onnx import adapters  # noqa: E402, F401
from expanders.onnx.adapting import adapter  # noqa: E402
from expanders.onnx.expansion import expand_model  # noqa: E402
from expanders.onnx.exporting import export  # noqa: E402
from expanders.onnx.steps import shaped, standard, trailing  # noqa: E402

__all__ = ["adapter", "expand_model", "export", "shaped", "standard", "trailing"]
