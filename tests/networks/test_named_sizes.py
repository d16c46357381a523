"""A graph that is built for a named batch and length is right once they are given numbers."""

import pytest

import expanders
from expanders.expansion import tracing
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.expansion.targets import resolve
from expanders.ir import sizes
from expanders.ir.rewrite import rewrite
from expanders.ir.tensor import Tensor
from expanders.passes.finalize import finalize
from expanders.passes.lower import lower
from expanders.verify import samples
from expanders.vm import definitions
from expanders.wire.graph import CompositeGraph

from ..support import assert_close, request
from .support import SMALL

# In a request below, these numbers stand for the names.
NUMBERS = {"batch": 7, "length": 11, "keys": 13}
NAMES = {number: sizes.named(name) for name, number in NUMBERS.items()}
X = "f32[7,11,6]"


def numbered(value):
    if isinstance(value, tuple):
        return tuple(map(numbered, value))
    return sizes.evaluate(value, NUMBERS.get)


def with_numbers(node, operands):
    return node.primitive(*operands, **{name: numbered(value) for name, value in node.attrs.items()})


@pytest.mark.parametrize(
    "text",
    [
        *[f"{op} {X}" for op in ("GeluExt", "MishExt", "Swiglu", "GLU", "LogSumExp", "Var", "L2Normalize")],
        *[f"{op} {X} {X}" for op in ("MSELossExt", "SmoothL1Loss", "KLDiv", "GeluGradExt")],
        "PReLU f32[7,6,11] f32[6]",
        f"RotaryPositionEmbedding {X} f32[11,6] f32[11,6]",
        f"RotaryPositionEmbedding {X} f32[11,6] f32[11,6] mode=1",
        "ScaledDotProductAttention f32[7,4,11,2] f32[7,2,13,2] f32[7,2,13,3] bool[7,1,1,13] is_causal=true",
        "ScaledDotProductAttention f16[7,2,11,13] f16[7,2,11,13] f16[7,2,11,13] f16[11,11]",
        f"MaskedFill {X} bool[11,1] f32[1]",
        "GroupNorm f32[7,6,11,13] f32[6] f32[6] num_groups=2",
        f"AddRmsNorm {X} {X} f32[6]",
        "CrossEntropyLoss f32[7,13,11] i64[7,11] f32[13] label_smoothing=0.1",
        f"Dense {X} f32[4,6] f32[4]",
        "Embedding i32[7,11] f32[5,4]",
        "MaxPool2D f32[7,2,11,13] kernel_size=3 stride=2 padding=1 ceil_mode=true",
        "AvgPool2D f32[7,2,11,13] kernel_size=3 stride=2 padding=1 count_include_pad=false",
        f"BatchMatMul {X} f32[7,13,6] transpose_b=true",
        "Conv2D f32[7,2,11,13] f32[4,2,3,3] pad_list=1,1,1,1",
        "Conv2D f32[7,2,11,13] f32[4,2,1,1]",
        "Conv2D f32[7,4,11,13] f32[4,2,3,3] groups=2 stride=1,1,2,2",
        f"Concat {X} f32[7,13,6] axis=1",
        f"Split {X} axis=2 output_num=3",
        "OneHotExt i32[7,11] f32[1] f32[1] num_classes=4 axis=1",
    ],
)
def test_an_op_takes_named_sizes(text):
    target = resolve(SMALL)
    call = expansion_of(request(text), Options(target=target)).call
    named = [each._replace(shape=tuple(NAMES.get(size, size) for size in each.shape)) for each in call.inputs]
    graph = tracing.expand_call(call._replace(inputs=named))
    graph = rewrite(graph, with_numbers, [Tensor(each.shape, each.dtype) for each in call.inputs])
    reply = CompositeGraph(finalize(lower(graph, target), target), "main", "cpu").dump()
    inputs = samples.for_call(call, "ordinary", 0)
    for got, want in zip(expanders.run(reply, inputs).outputs, definitions.evaluate(call, inputs).outputs):
        assert_close(got, want, got.dtype.name)
