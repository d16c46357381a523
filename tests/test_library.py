"""The public functions, and how a request is read."""

import json
import logging

import pytest

import expanders
from expanders import Declined, InvalidRequest, UnknownOp

from .support import graph_of, messages, names, request


def test_every_public_name_exists():
    assert [name for name in expanders.__all__ if not hasattr(expanders, name)] == []


@pytest.mark.parametrize(
    ("name", "exists"),
    [
        ("layernorm", True),
        ("LayerNorm", False),
        ("foobar", False),
        ("", False),
        ("../log", False),
        ("a.b", False),
    ],
)
def test_hasattr_says_whether_an_op_exists(name, exists):
    assert hasattr(expanders, "expand_" + name) == exists


def test_an_expander_takes_bare_kernel_info_of_either_form():
    tensor = {"shape": [4], "data_type": "float32"}
    for inputs, op in (([tensor], "main"), ([[tensor]], "Square")):
        graph = expanders.expand_square({"input_desc": inputs})
        graph.set_processor("aicore")
        assert isinstance(graph, expanders.Graph)
        assert (graph.dump()["op"], graph.dump()["process"], names(graph.dump())) == (op, "aicore", ["Mul"])


@pytest.mark.parametrize(
    ("text", "reply", "records"),
    [
        ("[1]", None, ["Failed to generate graph kernel op", "$: a request must be a JSON object"]),
        (
            '{"expand_info": 3}',
            None,
            ["Failed to generate graph kernel op", "$.expand_info: expand_info must be"],
        ),
        ("{}", None, ["expand info have no op name"]),
        ('{"name": "Nope"}', None, ["expand info have no processor info"]),
        ('{"expand_info": {"name": "Zzz", "process": 1}}', None, ["Generator do not support op: zzz"]),
        ('{"expand_info": {"name": 7, "process": ""}}', None, ["Generator do not support op: 7"]),
        ('{"name": 7, "process": ""}', "", []),
        ('{"name": "Zzz", "process": ""}', "", []),
        (json.dumps(request("MatMul f32[2,3] f32[3,2]", flat=True)), "", []),
        (
            json.dumps(request("MatMul f32[2,3] f32[3,2]")),
            None,
            ["Failed to generate graph of: matmul", "$.exp"],
        ),
        (
            json.dumps(request("GeLU i32[2]", flat=True)),
            None,
            ["Failed to generate graph of: gelu", "$.input_desc[0][0]"],
        ),
    ],
)
def test_get_op_expander_logs_and_returns(text, reply, records, capsys):
    assert expanders.get_op_expander(text) == reply
    logged = messages(capsys.readouterr().err)
    assert len(logged) == len(records)
    assert all(message.startswith(start) for message, start in zip(logged, records))


def test_a_flat_decline_is_logged_at_info(monkeypatch, capsys):
    monkeypatch.setenv("GLOG_v", "1")
    assert expanders.get_op_expander('{"name": "Zzz", "process": ""}') == ""
    assert messages(capsys.readouterr().err, "INFO") == ["Generator do not support op: zzz"]


def test_a_bad_setting_is_named_and_nothing_raises(monkeypatch, capsys):
    monkeypatch.setenv("GLOG_v", "loud")
    root_handlers = list(logging.root.handlers)
    assert expanders.get_op_expander("{}") is None
    logged = messages(capsys.readouterr().err)
    assert logged == ["GLOG_v must be a number from 0 to 3, got 'loud'", "expand info have no op name"]
    assert logging.root.handlers == root_handlers


@pytest.mark.parametrize(
    ("text", "results", "error", "message"),
    [
        ("Sofmax f32[2]", "", UnknownOp, "Generator do not support op: sofmax"),
        (
            "LayerNorm f32[4,768] f32[512] f32[768]",
            "",
            InvalidRequest,
            "$.expand_info.input_desc[1].shape: gamma must have shape [768], got [512]",
        ),
        ("Square f32[2] f32[2]", "", InvalidRequest, "input_desc: Square takes 1 input (x), got 2"),
        ("AddN", "", InvalidRequest, "AddN takes 1 or more inputs"),
        (
            "AddN f32[2] i32[2]",
            "",
            InvalidRequest,
            "input_desc[1].data_type: the operands of Add must have one",
        ),
        ("SumExt f32[2,3] keepdim=true dim=2", "", InvalidRequest, "attr[1].dim: dim must be in [-2, 1]"),
        (
            "Softmax f32[2,3] axis=1,-1",
            "",
            InvalidRequest,
            "attr[0].axis: axis must name each dimension once",
        ),
        (
            "Softmax f32[2,3] axis=true",
            "",
            InvalidRequest,
            "axis must be an axis or a list of axes, got true",
        ),
        (
            "RmsNorm f32[2,3] f32[3] epsilon=-1",
            "",
            InvalidRequest,
            "epsilon must be a number, at least 0, got -1",
        ),
        ("AddExt i32[2] i32[2] alpha=0.5", "", InvalidRequest, "must be whole, got 0.5"),
        ("AssignAdd f32[3] f32[2,3]", "", InvalidRequest, "input_desc[0].shape: a written input must have"),
        ("Squeeze f32[1,3] axis=1", "", InvalidRequest, "axis must name sizes of 1"),
        ("Slice f32[4] begin=2 size=3", "", InvalidRequest, "size must stay within [4]"),
        ("MaximumGrad f32[2] f32[2] f32[2] grad_x=false grad_y=false", "", InvalidRequest, "got neither"),
        ("Square f32[2]", "f32[2] f32[2]", InvalidRequest, "output_desc: Square gives 1 output(s), got 2"),
        (
            "Square f32[2]",
            "i32[2]",
            InvalidRequest,
            "output_desc[0].data_type: y must be of float type, got int32",
        ),
        (f"Square f32[{2**30},{2**30}]", "", InvalidRequest, "past the limit of 2^53 elements"),
        (f"Square f32[{'1,' * 33}]", "", InvalidRequest, "33 items are past the limit of 32 on rank"),
        (f"AddN f32[{2**30},1] f32[{2**30}]", "", InvalidRequest, "past the limit of 2^53 elements"),
        ("Square f32[-2,3]", "", InvalidRequest, "shape[0]: must be a size, or -1 if unknown"),
        ("Square f32[2,0]", "", Declined, "x must have elements"),
        ("Softmax f32[-2]", "", Declined, "the rank is unknown"),
        ("OnesLike f32[-1,3]", "", Declined, "unknown (-1)"),
        ("Muls f32[2] other=1e300", "", Declined, "not a finite float32"),
        ("Conv2D f32[1,5,5,2]@NHWC f32[2,3,3,2]@NHWC", "", Declined, "only float16"),
        ("Conv2D f16[1,5,5,2]@NHWC f16[2,3,3,1]@NHWC groups=2", "", Declined, "more than one group"),
        ("Conv2D f16[1,5,5,2]@NHWC f16[2,3,3,2]@NHWC pad_mode=same", "", Declined, "pad_mode same"),
    ],
)
def test_expand_raises_a_typed_error_that_says_where(text, results, error, message):
    with pytest.raises(error) as raised:
        expanders.expand(request(text, results))
    assert message in str(raised.value)


def test_a_value_that_is_not_json_is_an_invalid_request():
    document = request("Square f32[2]")
    document["expand_info"]["input_desc"][0]["shape"] = {2}
    with pytest.raises(InvalidRequest):
        expanders.expand(document)


def test_a_64_bit_hash_under_an_unknown_key_is_ignored():
    document = request("Square f32[2]", flat=True)
    assert expanders.expand({**document, "id": 2**64 - 1}).dump() == expanders.expand(document).dump()


def test_letter_case_and_the_spelling_of_numbers_change_nothing():
    clean = json.dumps(request("ReduceMean f16[2,3,4,5]@NHWC axis=[1] keep_dims=true"))
    typed = clean.replace("ReduceMean", "REDUCEMEAN").replace("float16", "Float16").replace("NHWC", " nhwc ")
    typed = typed.replace("[2, 3", "[2.0, 3").replace('"axis": [1]', '"Axis": 1.0')
    assert expanders.get_op_expander("\ufeff" + typed) == expanders.get_op_expander(clean)


def test_an_attr_given_twice_must_agree():
    document = request("Softmax f32[2,3] axis=0")
    document["expand_info"]["attr"] *= 2
    assert expanders.expand(document).dump() == graph_of("Softmax f32[2,3] axis=0")
    document["expand_info"]["attr"].append({"axis": 1})
    with pytest.raises(InvalidRequest, match=r"attr\[2\].axis: axis must have one value, got 0 and 1"):
        expanders.expand(document)


def shapes_out(text, **options):
    return [each["shape"] for each in graph_of(text, **options)["output_desc"]]


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("GeLU f32[-1,8]", [[-1, 8]]),
        ("GeLU f16[-2]", [[-2]]),
        ("Identity f32[-1,-1]", [[-1, -1]]),
        ("Softmax f32[-1,-1]", [[-1, -1]]),
        ("LayerNorm f32[-1,8] f32[8] f32[8]", [[-1, 8], [-1, 1], [-1, 1]]),
        ("SquaredDifference f32[-1,1] f32[4,5]", [[4, 5]]),
        ("Tile f32[-1,1] multiples=1,3", [[-1, 3]]),
        ("SquareSumV1 f32[-2]", [[1]]),
    ],
)
def test_an_unknown_size_passes_through(text, shapes):
    assert shapes_out(text) == shapes


def test_a_reduction_over_an_unknown_rank_carries_an_empty_axis():
    (axis, _) = graph_of("SquareSumV1 f32[-2]")["op_desc"][-1]["attr"]
    assert axis == {"name": "axis", "value": [], "data_type": "listInt"}


def test_the_flat_form_always_gives_both_gradients():
    text = "MaximumGrad f32[2,3] f32[3] f32[2,3] grad_x=false"
    assert (shapes_out(text), shapes_out(text, flat=True)) == ([[3]], [[2, 3], [3]])


def test_output_desc_shows_that_a_flat_tensor_is_a_scalar():
    assert shapes_out("ExpandDims f32[1] axis=0", flat=True) == [[1, 1]]
    assert shapes_out("ExpandDims f32[1] axis=0", results="f32[1]", flat=True) == [[1]]
    assert shapes_out("Gather f32[4,8] i32[1]", results="f32[8]", flat=True) == [[8]]
