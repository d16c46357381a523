"""`gkernel conformance`, on the example back end and on copies of it that each have one fault."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import expanders
from expanders import primitives as p
from expanders.expansion import targets
from expanders.expansion.options import Options
from expanders.ir.arrays import widest
from expanders.targets.akg import AKG
from expanders.verify import cases
from expanders.wire.loading import load

from ..support import DATA, ROOT, gkernel, request, save

pytestmark = pytest.mark.usefixtures("workdir")

BACK_END, CHIP = ROOT / "examples" / "back_end.py", ROOT / "examples" / "my-chip.json"
LISTED = json.loads(CHIP.read_text())["primitives"]
EVERYTHING = {"primitives": sorted(set(p.__all__) - {"Fill"})}


def command(change=""):
    """The example back end, after a statement that may change its `KERNELS`."""
    source = BACK_END.read_text().replace("def run(", f"{change}\ndef run(")
    Path("back end.py").write_text(source)
    return shlex.join([sys.executable, "back end.py"])


def suite(run, *flags, dtypes=("float32", "int32", "bool"), primitives=LISTED):
    chip = save("chip.json", {"dtypes": dtypes, "primitives": primitives})
    return gkernel("conformance", "--target", chip, "--run", run, *flags)


def wrong_cases(folder, run):
    """A harness of one's own, as the manual describes it."""
    wrong = []
    for case in sorted(Path(folder).iterdir()):
        got = run(json.loads((case / "graph.json").read_text()), dict(np.load(case / "inputs.npz")))
        expected, bounds = np.load(case / "expected.npz"), np.load(case / "bounds.npz")
        for position, value in enumerate(map(widest, got)):
            want, bound = expected[f"arr_{position}"], bounds[f"arr_{position}"]
            with np.errstate(all="ignore"):
                is_near = (bound > 0) & (abs(value * 1.0 - want) <= bound) | np.isinf(bound)
            if not (is_near | (value == want) | (value != value) & (want != want)).all():
                wrong.append(f"{case.name} {position}")
    return wrong


def interpreted(graph, given):
    return expanders.run(graph, list(given.values())).outputs


@pytest.mark.sweep
def test_the_example_back_end_passes_every_case():
    assert gkernel("conformance", "--target", CHIP, "--out-dir", "cases").returncode == 0
    subjects = {each.name.split("-")[each.name.startswith("op-")] for each in Path("cases").iterdir()}
    assert subjects >= {*LISTED, "LayerNorm", "Conv2D", "ScaledDotProductAttention", "Adam"}
    assert wrong_cases("cases", runpy.run_path(str(BACK_END))["run"]) == []


@pytest.mark.sweep
@pytest.mark.parametrize("chip", ["explicit", "half", "strict", "everything"])
def test_the_cases_keep_to_the_limits_and_the_interpreter_passes_them(chip):
    path = DATA / "chips" / f"{chip}.json" if chip != "everything" else save("chip.json", EVERYTHING)
    assert gkernel("conformance", "--target", path, "--out-dir", "cases").returncode == 0
    target = targets.resolve(str(path))
    for graph in Path("cases").glob("*/graph.json"):
        assert not any(map(target.objection, load(json.loads(graph.read_text())).nodes)), graph
    assert wrong_cases("cases", interpreted) == []


def test_every_primitive_has_cases():
    assert [case.name for case in cases.of_primitives(targets.resolve(EVERYTHING)) if not case.calls] == []


def test_every_op_has_a_case():
    subjects = {case.subject for case in cases.of_ops(Options(target=targets.resolve(EVERYTHING)))}
    assert subjects >= {op for op in expanders.get_expander_op_list().split() if op not in AKG.vetted}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("primitive", "kernel", "dtype"),
    [
        ("Exp", "lambda x: np.exp(wide(x)) * 1.001", "float32"),
        ("Exp", "lambda x: np.exp(wide(x)) * 1.001", "float16"),
        ("Maximum", "np.fmax", "float32"),
        ("Cast", "lambda x, dst_type: (np.rint(x) if 'int' in dst_type else x).astype(dst_type)", "float32"),
        (
            "ReduceMax",
            "lambda x, axis, keep_dims: x.max(tuple(axis), keepdims=keep_dims, initial=0)",
            "float32",
        ),
        (
            "ReduceMax",
            "lambda x, axis, keep_dims: np.fmax.reduce(x, tuple(axis), keepdims=keep_dims)",
            "float32",
        ),
        ("Floor", "np.trunc", "float32"),
        ("Add", "lambda x, y: x.astype('f4') + y.astype('f4')", "float32"),
        ("Gather", "lambda x, indices, axis: np.take(x, indices, axis, mode='clip')", "float32"),
    ],
)
def test_a_fault_is_caught_and_its_primitive_named(primitive, kernel, dtype):
    done = suite(command(f"KERNELS[{primitive!r}] = {kernel}"), "--only", primitive, dtypes=[dtype, "int32"])
    assert (done.returncode, "MISMATCH" in done.stdout) == (1, True), done.stdout + done.stderr
    assert done.stdout.startswith(f"FAIL {primitive} ") and done.stdout.endswith(f": {primitive}\n")


def test_a_maximum_that_drops_nan_is_named():
    done = suite(command("KERNELS['Maximum'] = np.fmax"), "--only", "Maximum", dtypes=["float32"])
    assert (done.returncode, done.stdout.startswith("FAIL Maximum float32")) == (1, True), done.stdout


def test_a_right_back_end_passes_with_progress_and_a_report():
    done = suite(command(), "--only", "Exp,softmax", "--jobs", 2, "--junit", "r.xml")
    names = [case.get("name") for case in ElementTree.parse("r.xml").iter("testcase")]
    assert (done.returncode, done.stdout) == (0, f"{len(names)} passed, 0 failed\n")
    assert names[:2] == ["Exp float32", "op Softmax 1"]
    assert done.stderr.endswith(f"{len(names)}/{len(names)} done\n")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("sys.exit('no such kernel')", "the command exited with 1\n  no such kernel"),
        ("sys.exit(0)", "the command wrote no outputs"),
        ("Path(sys.argv[3]).write_text('1'); sys.exit(0)", "the outputs must be an .npz file"),
        ("np.savez(sys.argv[3]); sys.exit(0)", "the outputs have no arr_0"),
        ("np.savez(sys.argv[3], [1.0]); sys.exit(0)", "got float64[1]"),
    ],
)
@pytest.mark.sweep
def test_a_broken_back_end_is_a_failure_that_says_why(change, words):
    done = suite(command(change), "--only", "Exp")
    assert (done.returncode, words in done.stdout) == (1, True), done.stdout


def test_a_back_end_that_hangs_is_ended():
    done = suite(command("import time; time.sleep(200)"), "--only", "Exp", "--timeout", 0.2)
    assert (done.returncode, "ran past the time limit of 0.2 s" in done.stdout) == (1, True)


@pytest.mark.sweep
def test_a_write_is_checked_where_the_back_end_reports_it():
    flags, listed = ("--only", "Assign"), {"dtypes": ["float32"], "primitives": ["Assign"]}
    right = shlex.join([str(Path(sys.executable).with_name("gkernel")), "run"])
    script = f'{right} "$1" --inputs "$2" -o "$3"'
    assert suite(shlex.join(["sh", "-c", script, "sh"]), *flags, **listed).stdout == "1 passed, 0 failed\n"
    silent = "KERNELS['Assign'] = lambda target, value: value"
    assert "writes are not checked" in suite(command(silent), *flags, **listed).stdout
    stale = "; s = np.savez; np.savez = lambda f, *ys: s(f, *ys, after_t0=np.load(sys.argv[2])['arr_0'])"
    done = suite(command(silent + stale), *flags, **listed)
    assert (done.returncode, "written input" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    "flags",
    [[], ["--run", "no-such-program"], ["--run", "'"], ["--run", ""], ["--out-dir", "d", "--only", "Zz"]],
)
def test_bad_usage(flags):
    assert gkernel("conformance", *flags).returncode == 2


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"dtypes": ["float16", "int32", "bool"]}, "got float32"),
        ({"broadcast": "none"}, "only on operands of one shape"),
        ({"max_rank": 3}, None),
    ],
)
def test_verify_holds_a_given_graph_to_the_targets_limits(limits, words):
    source = request("Softmax f16[2,3,4]")
    graph = save("g.json", expanders.expand(source, target=str(CHIP)).dump())
    chip = save("chip.json", {**limits, "primitives": LISTED})
    done = gkernel("verify", save("r.json", source), "--graph", graph, "--target", chip)
    assert (done.returncode, words is None or words in done.stdout) == (int(bool(words)), True), done.stdout


def test_verify_takes_a_further_output_for_the_write_on_a_target_without_assign():
    source = request("ApplyMomentum f32[4] f32[4] f32[1] f32[4] f32[1]")
    graph = expanders.expand(source, target=str(CHIP)).dump()
    flags = save("r.json", source), "--target", CHIP
    assert "written input 1" in gkernel("verify", *flags).stdout
    assert gkernel("verify", *flags, "--graph", save("g.json", graph)).returncode == 0
    graph["output_desc"][1:] = graph["output_desc"][:0:-1]
    assert "MISMATCH" in gkernel("verify", *flags, "--graph", save("g.json", graph)).stdout


def test_a_picture_frames_the_nodes_that_came_from_one_op():
    block = ROOT / "examples" / "llama_block.json"
    assert "cluster" not in gkernel("show", block, "--format", "dot").stdout
    drawn = gkernel("show", block, "--target", CHIP, "--format", "dot").stdout
    frame = re.search(r'subgraph cluster_0 \{\s*graph \[.*label="RmsNorm .*\]([^}]*)\}', drawn)[1].split()
    steps = [re.search(rf'\b{node} \[label="(\w+)', drawn)[1] for node in frame]
    assert "ReduceSum" in steps and "Sqrt" in steps and "BatchMatMul" not in steps
