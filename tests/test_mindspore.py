"""What MindSpore is offered and answered, with a module that stands in for its package."""

import json
import sys
import types

import pytest

import expanders

from .support import described, request

PACKAGE = "mindspore._extends.graph_kernel"


def fake_package(monkeypatch, *hooks):
    package = types.ModuleType(PACKAGE)
    vars(package).update(dict.fromkeys(hooks, str))
    monkeypatch.setitem(sys.modules, PACKAGE, package)
    return package


@pytest.fixture
def mindspore(monkeypatch):
    package = fake_package(monkeypatch, "get_op_expander", "get_expander_op_list")
    expanders.mindspore.install()
    return package


def flat(text):
    return json.dumps(request(text, flat=True, process="cpu"))


@pytest.mark.parametrize("hooks", [(), ("get_expander_op_list",)])
def test_install_raises_where_mindspore_would_never_call_us(hooks, monkeypatch):
    package = fake_package(monkeypatch, *hooks)
    with pytest.raises(expanders.ExpanderError, match="no hook"):
        expanders.mindspore.install()
    assert not hasattr(package, "get_op_expander")


def test_install_raises_where_mindspore_lacks_the_package(monkeypatch):
    bare = types.ModuleType("mindspore")
    bare.__path__ = []
    monkeypatch.setitem(sys.modules, "mindspore", bare)
    with pytest.raises(expanders.ExpanderError, match="no hook"):
        expanders.mindspore.install()


def test_mindspore_is_told_of_our_ops_and_gets_graphs(mindspore):
    offered = mindspore.get_expander_op_list().split(" ")
    assert {"LayerNorm", "StandardNormal"} <= set(offered)
    assert len(offered) == len(set(offered))
    text = flat("TanhGrad f32[2] f32[2]")
    assert mindspore.get_op_expander(text) == expanders.get_op_expander(text)


@pytest.mark.parametrize(
    "text", ["GeLU f32[2]", "GeLUGrad f32[2] f32[2] f32[2]", "FastGeLU f32[2]", "FastGeLUGrad f32[2] f32[2]"]
)
def test_each_spelling_is_offered_and_answered(text, mindspore):
    for spelt in (text, text.replace("GeLU", "Gelu")):
        assert spelt.split()[0] in mindspore.get_expander_op_list().split(" ")
        assert mindspore.get_op_expander(flat(spelt))


@pytest.mark.parametrize(
    "text",
    [
        "FillV2 f32[1] shape=2,3",
        "LogSigmoid f32[2]",
        "GroupNorm f32[2,4] num_groups=2",
        "CrossEntropyLoss f32[2,4] i32[2]",
    ],
)
def test_an_op_whose_request_differs_there_is_neither_offered_nor_answered(text, mindspore):
    assert expanders.get_op_expander(flat(text))
    assert text.split()[0] not in mindspore.get_expander_op_list().split(" ")
    assert mindspore.get_op_expander(flat(text)) == ""


@pytest.mark.parametrize(
    "text",
    [
        "TanhGrad f64[2] f64[2]",
        "ReLU i64[2]",
        "GeLU i32[2]",
        "Erf f16[2]",
        "Gather f32[4,2] i32[3]",
        "ApplyMomentum f32[2] f32[2] f32[1] f32[2] f32[1]",
        "Zzz",
    ],
)
def test_mindspore_keeps_its_kernel_where_it_could_not_take_ours(text, mindspore, capsys):
    assert mindspore.get_op_expander(flat(text)) == ""
    assert (mindspore.get_op_expander("{"), capsys.readouterr().err) == ("", "")


@pytest.mark.parametrize(
    ("text", "is_answered"),
    [
        ("Slice f32[2,4,4,4]@NHWC begin=0,1,0,0 size=2,2,4,4", False),
        ("Slice f32[2,4,4,4]@NCHW begin=0,1,0,0 size=2,2,4,4", True),
        ("Softmax f32[2,1,16,16]@FRACTAL_NZ", False),
        ("Softmax f32[3,2,1,16,16]@FRACTAL_NZ axis=-2", False),
        ("Softmax f32[3,2,1,16,16]@FRACTAL_NZ axis=0", True),
        ("SquareSumAll f16[2,1,16,16]@fractal_nz f16[2,1,16,16]@FRACTAL_NZ", False),
        ("ArgMaxWithValue f32[2,1,16,16]@FRACTAL_NZ axis=1", False),
        ("GeLU f32[2,1,16,16]@FRACTAL_NZ", True),
    ],
)
def test_mindspore_keeps_its_kernel_where_the_request_cannot_tell_enough(text, is_answered, mindspore):
    reply = expanders.get_op_expander(flat(text))
    assert reply
    assert mindspore.get_op_expander(flat(text)) == (reply if is_answered else "")


@pytest.mark.parametrize(("logical", "is_answered"), [([16, 32], True), ([16, 30], False)])
def test_a_logical_shape_tells_whether_blocks_hold_padding(logical, is_answered, mindspore):
    document = request("Softmax f32[2,1,16,16]@FRACTAL_NZ", flat=True)
    described(document, "input_desc")[0]["ori_shape"] = logical
    assert bool(mindspore.get_op_expander(json.dumps(document))) == is_answered
