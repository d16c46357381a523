import pytest

from tests.support import ROOT, gkernel, messages


@pytest.mark.parametrize(
    "arguments",
    [
        ("expand", "m.onnx", "-o", "out.onnx"),
        ("verify", "m.onnx"),
        ("export", ROOT / "fixtures" / "layernorm" / "float32.json", "-o", "out.onnx"),
    ],
)
def test_a_command_says_what_to_install(workdir, arguments):
    (workdir / "m.onnx").touch()
    (workdir / "hide.py").write_text("import sys\nsys.modules['onnx'] = None\n")
    done = gkernel("--plugin", "hide.py", *arguments)
    assert done.returncode == 2
    assert "pip install '.[onnx]'" in messages(done.stderr)[0]
