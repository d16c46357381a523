from importlib.util import find_spec

import pytest

HAS_EXTRA = all(map(find_spec, ("onnx", "onnx_ir", "safetensors", "onnxruntime")))


class _Skipped(pytest.Module):
    def collect(self):
        pytest.skip("the onnx and onnxruntime extras are not installed", allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    if not HAS_EXTRA and module_path.name != "test_without_extra.py":
        return _Skipped.from_parent(parent, path=module_path)
    return None
