"""`verify` of a composite graph, by its nodes' definitions."""

import json

import pytest

from expanders.expansion import targets
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.verify import samples
from expanders.wire.loading import load

from .composites import composite
from .support import DATA, ROOT, SHARED, gkernel, jsonl, names, needs_shared, save
from .verifying import TARGETS, assert_passes, mismatches

each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
BLOCKS = {case["id"]: case["graph"] for case in jsonl(DATA / "blocks.jsonl")}
MUTANTS = ROOT / "tests" / "mutants.py"


def block(activation="GeLU", rows=4, dtype="f32", epsilon=1e-5):
    whole, vector = f"{dtype}[{rows},8]", f"{dtype}[8]"
    return composite(
        f"x:{whole} bias:{vector} gamma:{vector}",
        f"a = BiasAdd x bias -> {whole}",
        f"h = {activation} a -> {whole}",
        f"n, rstd = RmsNorm h gamma epsilon={epsilon} -> {whole} f32[{rows},1]",
        f"y = Sub n x -> {whole}",
        outputs="y",
    )


def expanded(source, **options):
    return expansion_of(source, Options(**options)).graph.dump()


@each_target
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_an_expansion_passes_as_our_own_and_as_a_given_graph(target, backward, dtype):
    source, options = block(dtype=dtype), {"target": target, "backward": backward}
    assert_passes(source, **options)
    assert_passes(source, expanded(source, **options), **options)


def test_a_small_fault_in_a_given_graph_is_traced_to_its_node():
    graph = expanded(block(), target=TARGETS["small"])
    (line, *_) = mismatches(block(epsilon=2e-5), graph, target=TARGETS["small"])
    assert line.startswith("$.op_desc[2]: RmsNorm 'n': output 0 (y): MISMATCH on small inputs")


def test_a_gross_fault_in_a_given_graph_is_traced_to_its_node():
    first, last = mismatches(block("Sigmoid"), expanded(block("Softplus")))
    assert first.startswith("$.op_desc[1]: Sigmoid 'h': ")
    assert last.startswith("output 0 (y): MISMATCH on ordinary inputs")


def test_a_given_graph_whose_names_mean_other_things_passes():
    swapped = json.dumps(expanded(block())).replace('"a"', '"_"').replace('"h"', '"a"').replace('"_"', '"h"')
    assert_passes(block(), json.loads(swapped))


def test_a_wrong_wire_is_caught_though_each_node_is_right():
    source = block()
    source["op_desc"][-1]["input_desc"].reverse()
    assert mismatches(source, expanded(block()))[0].startswith("$.op_desc[3]: Sub 'y': ")
    lines = mismatches(source, expanded(block(), backward=True), backward=True)
    assert lines[0].startswith("gradient of input 0 (x): MISMATCH")


@pytest.mark.parametrize(("op", "flags"), [("GeLU", ()), ("Softplus", ()), ("Slight", ("--grad",))])
def test_the_command_names_the_node_of_a_plugins_faulty_op(op, flags):
    assert gkernel("--plugin", MUTANTS, "verify", *flags, stdin=block(f"Sound{op}")).returncode == 0
    done = gkernel("--plugin", MUTANTS, "verify", *flags, stdin=block(f"Faulty{op}"))
    assert (done.returncode, f"$.op_desc[1]: Faulty{op} 'h': " in done.stdout) == (1, True)


def test_a_node_without_a_definition_is_named(workdir):
    (workdir / "p.py").write_text("import expanders\nexpanders.expander('Mine')(lambda x: -x)")
    done = gkernel("--plugin", "p.py", "verify", save("g.json", block("Mine")))
    assert (done.returncode, "$.op_desc[1]: Mine 'h': Mine has no definition" in done.stderr) == (3, True)


LOOKUPS = composite(
    "wide:f32[50,3] narrow:f32[2,3] i:i64[4,5] variance:f16[3] mean:f32[3]",
    "t = Transpose i perm=1,0 -> i64[5,4]",
    "j = Cast t dst_type=int32 -> i32[5,4]",
    "a = Gather wide j axis=0 -> f32[5,4,3]",
    "b = Gather narrow t axis=0 -> f32[5,4,3]",
    "c = Add a b -> f32[5,4,3]",
    "v = Cast variance dst_type=float32 -> f32[3]",
    "y, m, w, s, r = BatchNorm c mean mean mean v format=NHWC -> f32[5,4,3] f32[3] f32[3] f32[3] f32[3]",
    outputs="y",
)


def test_inputs_suit_every_node_that_they_reach():
    indices = samples.for_graph(load(LOOKUPS), "ordinary", 1)[2]
    assert set(indices.ravel()) == {-2, -1, 0, 1}
    assert all(samples.for_graph(load(LOOKUPS), "ordinary", seed)[3].min() > 0 for seed in range(4))
    assert_passes(LOOKUPS)
    assert_passes(LOOKUPS, backward=True)


def test_an_index_that_the_graph_computes_is_kept_in_range():
    assert_passes(
        composite(
            "x:f32[3] i:i32[8]", "j = Add i i32:2 -> i32[8]", "y = Gather x j axis=0 -> f32[8]", outputs="y"
        )
    )


@each_target
def test_writes_are_verified(target):
    steps = "a = AssignAdd w g -> f32[4]", "b = AssignAdd w g -> f32[4]", "y = Add a b -> f32[4]"
    lines = assert_passes(composite("w:f32[4] g:f32[4]", *steps, outputs="y"), target=target)
    assert lines[-1].startswith("written input 0 (w): right")


def test_unknown_sizes_get_stand_ins():
    assert_passes(block(rows=-1))


def test_a_graph_too_large_to_run_is_verified_at_smaller_sizes():
    assert any("smaller sizes" in line for line in assert_passes(block(rows=2**30), max_memory=2**20))


def test_nodes_that_are_alike_are_verified_alone_once():
    steps = [f"x{at + 1} = {('Tanh', 'SiLU', 'Softmax')[at % 3]} x{at} -> f32[2,4]" for at in range(90)]
    assert assert_passes(composite("x0:f32[2,4]", *steps, outputs="x90"))[0].startswith("2 distinct node")


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("source", BLOCKS.values(), ids=BLOCKS)
def test_a_networks_block_verifies(source, backward):
    assert_passes(source, target=TARGETS["small"], backward=backward)


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("public-graphs/*.json")), ids=lambda path: path.name[:3])
def test_a_public_graph_verifies_on_the_small_target(path):
    assert_passes(json.loads(path.read_text()), target=TARGETS["small"])


@pytest.mark.parametrize("backward", [False, True])
def test_fused_ops_that_a_target_keeps_run_as_their_definitions(backward):
    target = targets.resolve({"primitives": [*TARGETS["small"].primitives, "RmsNorm", "GeLU"]})
    assert_passes(block(), target=target, backward=backward)
    graph = expanded(block(epsilon=0.1), target=target, backward=backward)
    assert "RmsNorm" in names(graph) or backward
    assert mismatches(block(), graph, target=target, backward=backward)
