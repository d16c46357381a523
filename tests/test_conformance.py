"""Values computed by PyTorch, and the wire format, for every op."""

import json
from functools import cache

import jsonschema
import pytest

import expanders
from expanders.expansion.dispatch import expansion_of
from expanders.ir.arrays import rounded
from expanders.vm import definitions
from expanders.wire import schema

from .support import CASES, DATA, assert_meets_case, assert_verifies, case_inputs, described, gkernel, jsonl

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@cache
def replies_from_the_command():
    done = gkernel(
        "expand", "--lines", stdin="\n".join(json.dumps(case["request"]) for case in CASES.values())
    )
    assert (done.returncode, done.stderr) == (0, "")
    return dict(zip(CASES, done.stdout.splitlines()))


def test_no_case_is_lost_to_a_repeated_id():
    assert len(CASES) == sum(len(jsonl(path)) for path in DATA.glob("conformance/*.jsonl")) > 0


@each_case
def test_the_command_gives_the_right_values(case):
    reply = replies_from_the_command()[case["id"]]
    assert reply == expanders.get_op_expander(json.dumps(case["request"]))
    assert_meets_case(case, *expanders.run(json.loads(reply), case_inputs(case)))


@each_case
def test_the_reply_has_the_originals_form(case):
    graph = expanders.expand(case["request"]).dump()
    info = case["request"].get("expand_info", case["request"])
    assert (
        " ".join(graph) == "composite composite_graph id input_desc op op_desc output_desc platform process"
    )
    assert (graph["composite"], graph["composite_graph"], graph["id"], graph["platform"]) == (
        True,
        "",
        0,
        "AKG",
    )
    assert graph["op"] == ("main" if "expand_info" in case["request"] else case["op"])
    assert graph["process"] == info["process"]
    for key in ("input_desc", "output_desc"):
        wanted = [(t["data_type"], t["shape"] or [1], t["format"]) for t in described(case["request"], key)]
        assert [(t["data_type"], t["shape"], t["format"]) for t in described(graph, key)] == wanted
        assert {" ".join(tensor) for tensor in described(graph, key)} == {
            "data_type shape tensor_name format"
        }
    for op in graph["op_desc"]:
        assert " ".join(op) == "attr impl_path input_desc name output_desc"
        assert all(" ".join(attr) == "name value data_type" for attr in op["attr"])
        for (tensor,) in [*op["input_desc"], op["output_desc"]]:
            value = "value " if "value" in tensor else ""
            assert " ".join(tensor) == f"data_type {value}name shape tensor_name format"


def test_every_reply_is_valid_for_the_graph_schema():
    assert all(
        schema.validator("graph").is_valid(json.loads(each)) for each in replies_from_the_command().values()
    )
    jsonschema.validate(json.loads(replies_from_the_command()["LayerNorm-2"]), schema.load("graph"))


@each_case
def test_the_reply_keeps_the_rules_and_verifies(case):
    assert_verifies(case["request"])


PLAIN = {name: case for name, case in CASES.items() if case["note"] != "blocked layout"}


@pytest.mark.parametrize("case", PLAIN.values(), ids=PLAIN)
def test_the_textbook_definition_gives_the_right_values(case):
    call, graph, _ = expansion_of(case["request"])
    inputs = [array.reshape(definitions.logical_shape(t)) for array, t in zip(case_inputs(case), call.inputs)]
    outputs, writes = definitions.evaluate(call, inputs)
    outputs = [x if x is None else rounded(x, node.dtype) for x, node in zip(outputs, graph.outputs)]
    assert_meets_case(case, outputs, writes)


@pytest.mark.parametrize("row", jsonl(DATA / "refusals.jsonl"), ids=lambda row: row["note"])
def test_a_bad_request_gives_its_status_and_words(row):
    done = gkernel("expand", stdin=row["text"])
    assert (done.returncode, done.stdout) == (row["exit"], "")
    assert [words for words in row["mentions"] if words not in done.stderr] == []
    assert ("Traceback" in done.stderr) == (row["note"] in ("cut short", "empty"))
