"""A composite graph, wherever a command takes a request."""

import json
import re
from pathlib import Path

import pytest

from ..support import described, gkernel, messages, names, request, save

pytestmark = pytest.mark.usefixtures("workdir")


def tensor(name, *shape):
    return {"tensor_name": name, "shape": list(shape), "data_type": "float32", "format": "DefaultFormat"}


def node(name, operands, results):
    return {"name": name, "attr": None, "input_desc": [[each] for each in operands], "output_desc": results}


H, GAIN, NORMED, RSTD, OUT = (
    tensor("h", 2, 4),
    tensor("gain", 4),
    tensor("n", 2, 4),
    tensor("r", 2, 1),
    tensor("out", 2, 4),
)
BLOCK = {
    "name": "a key that requests have too",
    "op": "block",
    "process": "cpu",
    "input_desc": [[H], [GAIN]],
    "op_desc": [node("RmsNorm", [H, GAIN], [NORMED, RSTD]), node("Square", [NORMED], [OUT])],
    "output_desc": [OUT, RSTD],
}


def interface(text):
    graph = json.loads(text)
    return [
        " ".join(each["tensor_name"] for each in described(graph, key))
        for key in ("input_desc", "output_desc")
    ]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("expand", ["h gain", "out r"]),
        ("grad", ["h gain grad_out grad_r", "grad_h grad_gain"]),
        ("grad --of out --wrt gain,h", ["h gain grad_out", "grad_gain grad_h"]),
    ],
)
def test_one_file_lines_and_folders_give_the_same_graph(command, expected):
    path, command = save("in/block.json", BLOCK), command.split()
    alone = gkernel(*command, path).stdout
    assert (interface(alone), "RmsNorm" in names(json.loads(alone))) == (expected, False)
    assert gkernel(*command, "--lines", path).stdout == alone
    for _ in range(2):
        done = gkernel(*command, "in", "--out-dir", "in/out")
        assert (done.returncode, done.stderr) == (0, "")
    assert {str(each): each.read_text() for each in Path("in/out").rglob("*")} == {"in/out/block.json": alone}


def test_a_folder_of_graphs_is_not_expanded_over_itself():
    path = save("in/block.json", BLOCK)
    assert (gkernel("expand", "in", "--out-dir", "in").returncode, json.loads(path.read_text())) == (2, BLOCK)


def test_a_name_that_grad_cannot_find_is_a_usage_error():
    done = gkernel("grad", "--wrt", "gama", stdin=request("RmsNorm f32[2,4] f32[4]"))
    assert (done.returncode, "it has x, gamma" in done.stderr) == (2, True)


@pytest.mark.parametrize("flags", [[], ["--lines"]])
def test_only_a_graph_may_be_larger_than_a_request(flags):
    padding = {"padding": ["op_desc", "x" * 2**24]}
    assert gkernel("expand", *flags, "-o", "out.json", stdin={**BLOCK, **padding}).returncode == 0
    done = gkernel("expand", *flags, stdin={**request("Square f32[2]"), **padding})
    assert messages(done.stderr)[1].endswith("the input is past the size limit of 16 MiB")


def test_a_graph_is_a_fixture():
    save("f/block.json", BLOCK)
    assert gkernel("check", "f", "--update").returncode == gkernel("check", "f").returncode == 0
    done = gkernel("check", "f", "--equivalent", "--without", "Rsqrt")
    assert (done.returncode, "equivalent: only the steps changed\n" in done.stdout) == (0, True), done.stdout


def test_a_node_with_several_results_is_shown_whole():
    assert "n: f32[2,4], r: f32[2,1] = RmsNorm(h, gain)" in gkernel("show", stdin=BLOCK).stdout.splitlines()
    assert "RmsNorm" not in gkernel("show", "--target", "akg", stdin=BLOCK).stdout
    drawn = gkernel("show", "--format", "dot", stdin=BLOCK).stdout
    assert re.findall(r"n2 -> (\w+) \[label=(\w+)\]", drawn) == [("n3", "n"), ("out1", "r")]
    traced = gkernel("run", "--trace", stdin=BLOCK).stdout.splitlines()
    assert [line.split(":")[0] for line in traced[:3]] == ["n", "  r", "out"]


def test_a_graph_is_equivalent_to_its_expansion():
    gkernel("expand", save("block.json", BLOCK), "-o", "expanded.json")
    done = gkernel("diff", "block.json", "expanded.json")
    assert (done.returncode, done.stdout[:10], "\n-n: f32[2,4], r: f32[2,1] = Rms" in done.stdout) == (
        0,
        "equivalent",
        True,
    )
