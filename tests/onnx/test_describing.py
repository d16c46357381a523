"""`gkernel ops` and the manual on ONNX ops."""

import json
import runpy

from ..support import ROOT, gkernel


def test_an_onnx_op_is_described_from_its_signature():
    described = json.loads(gkernel("ops", "layernormalization", "--json").stdout)
    assert [each["name"] for each in described["inputs"]] == ["x", "scale", "bias"]
    assert {each["name"]: each["default"] for each in described["attrs"]} == {
        "axis": -1,
        "epsilon": 1e-5,
        "stash_type": 1,
    }
    assert gkernel("ops", "Softmax").stdout.startswith("Softmax (activation)")
    assert gkernel("ops", "--onnx", "Softmax").stdout.startswith("Softmax (ONNX)")
    assert gkernel("ops", "com.microsoft.FastGelu").stdout.startswith("FastGelu (com.microsoft)")


def test_onnx_ops_are_listed_and_searched():
    every = [line.split()[0] for line in gkernel("ops", "--onnx").stdout.splitlines()]
    found = [line.split()[0] for line in gkernel("ops", "--onnx", "reduce").stdout.splitlines()]
    assert "ReduceL2" in found and found == [name for name in every if "reduce" in name.lower()]
    assert gkernel("ops", "--onnx", "nope").returncode == 2


def test_the_table_of_onnx_ops_is_up_to_date(capsys):
    runpy.run_path(str(ROOT / "docs" / "onnx_op_table.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs" / "onnx-ops.md").read_text()
