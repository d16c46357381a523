"""The `onnx` extra: ONNX nodes onto our ops, and our graphs onto ONNX."""

import os
from importlib.util import find_spec

from expanders.support.errors import InvalidSetting

# onnxruntime reads this as it is imported. Otherwise it stores a device id and queues events for upload.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class MissingExtra(InvalidSetting, ImportError):  # type: ignore[misc]
    def __init__(self, package: str) -> None:
        # A path, since a package of our name on PyPI would be somebody else's.
        command = f"pip install '.[{'onnxruntime' if package == 'onnxruntime' else 'onnx'}]'"
        super().__init__(f"this needs {package}; in gkernel's source folder, run: {command}")


for _package in ("onnx", "onnx_ir", "safetensors"):
    if find_spec(_package) is None:
        raise MissingExtra(_package)

# Ours are declared before a plugin can declare any, so that a plugin's stands over them.
from expanders.onnx import ops  # noqa: E402, F401
from expanders.onnx.adapting import adapter  # noqa: E402
from expanders.onnx.models import expand_model, export  # noqa: E402
from expanders.onnx.steps import shaped, standard, trailing  # noqa: E402

__all__ = ["adapter", "expand_model", "export", "shaped", "standard", "trailing"]
