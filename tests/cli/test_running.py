"""`run`, `verify`, `grad` and `diff`."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

from ..support import ROOT, gkernel, graph_of, request, save

pytestmark = pytest.mark.usefixtures("workdir")


def changed(text, old, new):
    return json.loads(json.dumps(graph_of(text)).replace(old, new))


@pytest.mark.parametrize("keys", [("arr_0", "arr_1"), ("t0", "t1")])
@pytest.mark.parametrize("as_graph", [True, False])
def test_run_takes_arrays_by_position_or_name(keys, as_graph):
    text = "AssignAdd f32[2] f32[]"
    np.savez("in.npz", **dict(zip(keys, ([1.0, 2.0], 0.5))))
    done = gkernel(
        "run", save("g.json", (graph_of if as_graph else request)(text)), "--inputs", "in.npz", "-o", "o.npz"
    )
    assert (done.returncode, done.stdout) == (0, "")
    assert {key: x.tolist() for key, x in np.load("o.npz").items()} == {
        "arr_0": [1.5, 2.5],
        "after_t0": [1.5, 2.5],
    }


def test_bfloat16_goes_in_as_numpy_saves_it_and_comes_out_as_float32():
    np.savez("in.npz", np.array([3], ml_dtypes.bfloat16))
    gkernel("run", "--inputs", "in.npz", "-o", "o.npz", stdin=request("Square bf16[1]"))
    assert (np.load("o.npz")["arr_0"].dtype, np.load("o.npz")["arr_0"][0]) == (np.float32, 9)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ([np.array([{}, {}], object)], "plain arrays"),
        ([np.zeros(3, np.int32)], "must have shape [2], got [3]"),
        ([np.array([0.5, 1])], "must hold int32 values"),
        ([np.array(["a", "b"])], "must hold int32 values"),
        ([], "must be there as arr_0"),
        ([np.zeros(2), np.zeros(2)], "there is an arr_1"),
    ],
)
def test_wrong_arrays_are_refused(arrays, words):
    np.savez("in.npz", *arrays)
    done = gkernel("run", "--inputs", "in.npz", stdin=request("Square i32[2]"))
    assert (done.returncode, done.stdout, "in.npz: " in done.stderr, words in done.stderr) == (
        1,
        "",
        True,
        True,
    )


def test_drawn_inputs_follow_the_seed_and_the_ops_domain():
    path = ROOT / "fixtures" / "layernormgrad" / "float32.json"
    first, again, other = (gkernel("run", path, "--seed", seed).stdout for seed in (1, 1, 2))
    assert first == again != other
    assert (first.startswith("output 0 (dx): "), len(first.splitlines()), "NaN" in first) == (True, 3, False)


def test_trace_marks_only_the_first_value_that_is_not_finite():
    np.savez("in.npz", [-200.0, 0.0])
    lines = gkernel(
        "run", "--inputs", "in.npz", "--trace", stdin=request("Sigmoid f32[2]")
    ).stdout.splitlines()
    assert lines[0] == "t1: f32[2] = Neg(x)  min -0 max 200 mean 100"
    assert [line[:17] for line in lines if "<-- first infinity" in line] == ["t2: f32[2] = Exp("]


def test_a_run_past_the_memory_limit_is_refused_and_the_flag_moves_it():
    done = gkernel("run", stdin=request("Softmax f32[1000000,1000000]"))
    assert (done.returncode, "--max-memory" in done.stderr) == (1, True)
    small = request("Softmax f32[100,100]")
    assert [gkernel("run", "--max-memory", size, stdin=small).returncode for size in ("10k", "0.5GiB")] == [
        1,
        0,
    ]


def test_verify_says_when_it_takes_smaller_sizes_and_never_does_so_for_a_given_graph():
    done = gkernel("verify", stdin=request("Softmax f16[1,32,2048,2048]"))
    assert done.returncode == 0
    assert re.search(
        r"verified at smaller sizes, f16\[1,2,\d\d,2048\] -> .*GiB, past --max-memory", done.stdout
    )
    text = "Softmax f32[100,100]"
    assert "smaller" not in gkernel("verify", stdin=request(text)).stdout
    for flags in (
        ("--max-memory", "10k", "--graph", save("g.json", graph_of(text))),
        ("--max-memory", "100"),
    ):
        done = gkernel("verify", *flags, stdin=request(text))
        assert (done.returncode, "--max-memory" in done.stderr) == (1, True)


def test_verify_prints_each_outputs_error_and_fails_a_mul_turned_into_add():
    path = ROOT / "fixtures" / "layernorm" / "float32.json"
    assert gkernel("verify", path).stdout.count(": right; furthest off on ") == 3
    Path("g.json").write_text(path.with_suffix(".expected.json").read_text().replace('"Mul"', '"Add"', 1))
    done = gkernel("verify", path, "--graph", "g.json")
    assert (done.returncode, done.stdout.count("MISMATCH")) == (1, 2)


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("MaximumGrad f32[64] f32[64] f32[64]", "GreaterEqual", "Greater"),
        ("LayerNorm f32[4,8] f32[8] f32[8]", "8.0", "8.001"),
        ("AssignAdd f32[2] f32[2]", '"Assign"', '"Maximum"'),
    ],
    ids=["ties", "a constant slightly off", "a lost write"],
)
def test_verify_notices(text, old, new):
    assert (
        gkernel("verify", "--graph", save("g.json", changed(text, old, new)), stdin=request(text)).returncode
        == 1
    )


def test_verify_shows_where_a_forced_precision_overflows():
    for text, status in (("Softmax f32[4,8]", 0), ("SumExt f32[2,256] dim=1", 1)):
        assert gkernel("verify", "--precision", "fp16", stdin=request(text)).returncode == status


def test_verify_goes_on_after_a_request_without_a_graph():
    done = gkernel("verify", save("a.json", request("Zzz")), save("b.json", request("Square f32[2]")))
    assert (done.returncode, done.stdout.splitlines()[-1]) == (3, "1 passed, 0 failed, 1 declined")


def test_grad_writes_a_graph_that_runs():
    assert gkernel("grad", "-o", "g.json", stdin=request("Gather f32[3] i32[2]")).returncode == 0
    np.savez("in.npz", np.zeros(3), [2, 2], [1.0, 4.0])
    gkernel("run", "g.json", "--inputs", "in.npz", "-o", "o.npz")
    assert {key: x.tolist() for key, x in np.load("o.npz").items()} == {"arr_0": [0, 0, 5]}
    assert gkernel("grad", stdin=request("AssignAdd f32[2] f32[2]")).returncode == 3


TEXT = "SquaredDifference f32[4] f32[4]"


@pytest.mark.parametrize(
    ("other", "status", "start"),
    [
        (request(TEXT), 0, "identical\n"),
        (changed(TEXT, '"t2"', '"d"'), 0, "equivalent: "),
        (changed(TEXT, "Sub", "Add"), 1, "different: output 0 at ["),
        (graph_of("SquaredDifference f32[4] f32[1]"), 1, "different: input 1 is f32[4] and f32[1]"),
    ],
)
def test_diff(other, status, start):
    done = gkernel("diff", save("a.json", graph_of(TEXT)), save("b.json", other))
    assert (done.returncode, done.stdout[: len(start)]) == (status, start)


@pytest.mark.parametrize("as_graphs", [False, True])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("ReLU f32[2]", "ReLU6 f32[2]"),
        ("ReLU f16[4,8]", "ReLU6 f16[4,8]"),
        ("RmsNorm f32[4,8] f32[8] epsilon=1e-5", "RmsNorm f32[4,8] f32[8] epsilon=1e-6"),
        ("LayerNorm f32[4,8] f32[8] f32[8] epsilon=1e-12", "LayerNorm f32[4,8] f32[8] f32[8] epsilon=1e-11"),
        ("LayerNorm f16[4,8] f16[8] f16[8] epsilon=1e-7", "LayerNorm f16[4,8] f16[8] f16[8] epsilon=1e-12"),
        ("HShrink f32[2] lambd=0.5", "HShrink f32[2] lambd=0.501"),
        ("HShrink f32[2] lambd=100", "HShrink f32[2] lambd=101"),
        ("SoftplusExt f32[4] threshold=20", "SoftplusExt f32[4] threshold=7"),
        ("ReLU f32[2,3,3,3]@NCHW", "ReLU f32[2,3,3,3]@NHWC"),
        ("BiasAdd f32[2,3,3,3]@NCHW f32[3]", "BiasAdd f32[2,3,3,3]@NHWC f32[3]"),
    ],
)
def test_diff_tells_apart_what_agrees_on_ordinary_inputs(a, b, as_graphs):
    made = graph_of if as_graphs else request
    for pair in ((a, b), (b, a)):
        done = gkernel("diff", save("a.json", made(pair[0])), save("b.json", made(pair[1])))
        assert (done.returncode, done.stdout[:10]) == (1, "different:"), done.stdout


def test_refresh_keeps_the_fixture_of_another_function():
    save("f/a.json", request("ReLU6 f32[4]"))
    recorded = save("f/a.expected.json", graph_of("ReLU f32[4]")).read_text()
    done = gkernel("check", "f", "--refresh")
    assert (done.returncode, "the values changed" in done.stdout) == (1, True)
    assert Path("f/a.expected.json").read_text() == recorded


def test_a_half_precision_sum_that_picks_one_term_passes():
    done = gkernel("verify", save("g.json", request("Gather f16[6,4] i32[5]")), "--without", "Gather")
    assert done.returncode == 0, done.stdout


def test_show_takes_a_precision():
    path = save("r.json", request("Square f32[4]"))
    assert "f16[4] = Mul" in gkernel("show", path, "--precision", "fp16").stdout


def test_diff_counts_rounding_below_the_interfaces_precision():
    path = save("r.json", request("Softmax f32[8,8]"))
    gkernel("expand", path, "--precision", "fp16", "-o", "g.json")
    assert gkernel("diff", path, "g.json").returncode == 1


def test_verify_passes_over_expected_graphs_and_pinned_refusals():
    save("f/good.json", request("Square f32[2]")), save("f/bad.json", request("Zzz"))
    gkernel("check", "f", "--update")
    for paths in (["f"], sorted(Path("f").iterdir())):
        assert gkernel("verify", *paths).stdout.endswith("\n1 passed, 0 failed\n")
    for alone, count in (("bad.json", 0), ("bad.expected.json", 0), ("good.expected.json", 1)):
        done = gkernel("verify", f"f/{alone}")
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, f"{count} passed, 0 failed")


def test_verify_writes_a_junit_report_but_never_over_an_input():
    paths = save("a.json", request("ReLU f32[2]")), save("b.json", request("SumExt f32[2,256] dim=1"))
    assert gkernel("verify", *paths, "--precision", "fp16", "--junit", "r.xml").returncode == 1
    good, bad = ElementTree.parse("r.xml").iter("testcase")
    assert (good.get("name"), len(good), bad.get("name")) == ("a.json", 0, "b.json")
    assert "MISMATCH on large positive inputs" in bad.find("failure").text
    assert gkernel("verify", *paths, "--junit", "a.json").returncode == 2
    assert json.loads(Path("a.json").read_text()) == request("ReLU f32[2]")


def test_verify_holds_a_graph_to_the_target_that_is_named():
    text = "SquaredDifference f32[4] f32[4]"
    assert gkernel("verify", "--without", "Sub", stdin=request(text)).returncode == 0
    done = gkernel(
        "verify", "--without", "Sub", "--graph", save("g.json", graph_of(text)), stdin=request(text)
    )
    assert (done.returncode, "Sub is not a primitive that a reply may use" in done.stdout) == (1, True)
    keeps = save("t.json", {"primitives": ["SquaredDifference"]})
    assert gkernel("verify", "--target", keeps, stdin=request(text)).returncode == 0
    assert gkernel("verify", "--without", "Subb", stdin=request(text)).returncode == 2


def test_verify_takes_the_backward_graph_that_grad_wrote():
    path, chosen = save("r.json", request("RmsNorm f16[4,8] f16[8]")), ("--of", "y", "--wrt", "gamma")
    gkernel("grad", path, *chosen, "-o", "g.json")
    done = gkernel("verify", path, "--grad", *chosen, "--graph", "g.json")
    assert (done.returncode, done.stdout.count("gradient of input 1 (gamma): right")) == (0, 1)
    assert "interface: " in gkernel("verify", path, "--grad", "--graph", "g.json").stdout
    assert gkernel("verify", path, *chosen).returncode == 2
    assert gkernel("verify", "--grad", stdin=request("AssignAdd f32[2] f32[2]")).returncode == 3
