"""Infinities, NaN, kinks and ties. The wanted values are worked out by hand, or are PyTorch's."""

from math import e, inf, log, nan

import numpy as np
import pytest

from .support import each_target, graph_for, run

ENDS = [-inf, inf, nan]
SELU_SCALE, SELU_FLOOR = 1.0507009873554805, 1.7580993408473766
ATTENTION = "ScaledDotProductAttention f32[1,1,2,1] f32[1,1,2,1] f32[1,1,2,1]"


def assert_gives(graph, inputs, wanted):
    outputs = run(graph, *inputs)
    assert len(outputs) == len(wanted)
    for got, want in zip(outputs, wanted):
        np.testing.assert_allclose(got.astype(float).ravel(), np.ravel(want), rtol=3e-6, equal_nan=True)


VALUES = [
    ("GeluExt f32[3]", [ENDS], [0, inf, nan]),
    ("GeluExt f32[3] approximate=tanh", [ENDS], [0, inf, nan]),
    ("GeluGradExt f32[3] f32[3]", [[2, 2, 2], ENDS], [0, 2, nan]),
    ("GeluGradExt f32[3] f32[3] approximate=tanh", [[2, 2, 2], ENDS], [0, 2, nan]),
    ("Swiglu f32[6]", [[*ENDS, 2, 2, 2]], [0, inf, nan]),
    ("GLU f32[6]", [[2, 2, 2, *ENDS]], [0, 2, nan]),
    ("MishExt f32[3]", [ENDS], [0, inf, nan]),
    ("SeLUExt f32[3]", [ENDS], [-SELU_FLOOR, inf, nan]),
    ("CeLU f32[3] alpha=0.5", [ENDS], [-0.5, inf, nan]),
    ("PReLU f32[3] f32[1]", [ENDS, 0.25], [-inf, inf, nan]),
    ("PReLU f32[3] f32[1]", [ENDS, 0], [0, inf, nan]),
    ("ReLU6 f32[3]", [ENDS], [0, 6, nan]),
    ("LogSigmoid f32[3]", [ENDS], [-inf, 0, nan]),
    ("SoftShrink f32[3]", [ENDS], [-inf, inf, nan]),
    ("Log1p f32[4]", [[-2, *ENDS]], [nan, nan, inf, nan]),
    ("Expm1 f32[3]", [ENDS], [-1, inf, nan]),
    ("Atanh f32[5]", [[-1.5, 1.5, *ENDS]], [nan] * 5),
    ("Concat f32[3] f32[3]", [ENDS, ENDS], ENDS * 2),
    ("OneHotExt u8[1] f32[1] f32[1] num_classes=258", [1, 0, -inf], [-inf, 0] + [-inf] * 256),
    ("OneHotExt i64[1] f32[1] f32[1] num_classes=2", [2**32 + 1, 1, 0], [0, 0]),
    ("LogSumExp f32[3,2] dim=1", [[nan, inf, -inf, nan, 3e38, -3e38]], [nan, nan, 3e38]),
    ("Var f32[768]", [[100.2] * 768], [0]),
    ("Var f32[1]", [3], [nan]),
    ("Var f32[] correction=0", [3], [0]),
    ("Var f32[2] correction=3", [[1, 2]], [inf]),
    (
        "GroupNorm f32[1,2,384] f32[2] f32[2] num_groups=1 eps=1e-12",
        [[100.2] * 768, [3, 3], [0, 0]],
        [0] * 768,
    ),
    ("SmoothL1Loss f32[3] f32[3]", [ENDS, [0, 0, 0]], [inf, inf, nan]),
    ("KLDiv f32[4] f32[4] reduction=none", [[-inf, -inf, nan, nan], [0, 0.5, 0.5, 0]], [0, inf, nan, nan]),
    ("KLDiv f32[2] f32[2] reduction=none log_target=true", [[-inf, -1], [-inf, -inf]], [0, 0]),
    ("MaxPool2D f32[1,1,1,3] kernel_size=1,2 stride=1 padding=0,1", [[-inf, -3, nan]], [-inf, -3, nan, nan]),
    ("MaxPool2D i32[1,1,1,2] kernel_size=1,2 padding=0,1", [[-5, -7]], [-5, -7]),
    # A masked target, the only class that is not masked, a certain target, and NaN.
    (
        "CrossEntropyLoss f32[4,2] i32[4] reduction=none",
        [[-inf, 0, 5, -inf, inf, 0, 0, nan], [0, 0, 0, 0]],
        [inf, 0, 0, nan],
    ),
    ("CrossEntropyLoss f32[1,2] i32[1]", [[1e6, 1e6 + 1], 0], [log(1 + e)]),
    ("CrossEntropyLoss f32[2,2] i32[2]", [[nan, nan, 0, 0], [-100, 1]], [log(2)]),
    ("CrossEntropyLoss f32[1,2] i32[1]", [[0, 0], -100], [nan]),
    ("CrossEntropyLoss f32[2,2] i32[2] reduction=none", [[0] * 4, [2, -1]], [inf, inf]),
    ("CrossEntropyLoss f32[1,200] u8[1]", [[0] * 200, 156], [log(200)]),
    ("CrossEntropyLoss f32[1,2] i32[1] ignore_index=4294967296", [[0, 0], 0], [log(2)]),
    (
        "CrossEntropyLoss f32[1,3] i32[1] f32[3] label_smoothing=0.5",
        [[0, 0, -inf], 0, [1, 1, 0]],
        [log(2) * 5 / 6],
    ),
    (f"{ATTENTION} f32[2,2]", [[1, 1], [1, 2], [5, 7], [-inf, -inf, -inf, 0]], [0, 7]),
    (f"{ATTENTION} bool[2] is_causal=true", [[1, 1], [nan, 2], [5, 7], [0, 1]], [0, 7]),
    (f"{ATTENTION} f32[2,2]", [[1, 1], [1, 2], [5, 7], [inf, 0, inf, inf]], [5, 6]),
    (ATTENTION, [[nan, 0], [1, 2], [5, 7]], [nan, 6]),
]

# Inputs end with the output's gradient.
GRADIENTS = [
    ("GeluExt f32[3]", [ENDS, [1] * 3], [[0, 1, nan]]),
    ("MishExt f32[3]", [ENDS, [1] * 3], [[0, 1, nan]]),
    ("LogSigmoid f32[4]", [[0, *ENDS], [1] * 4], [[0.5, 1, 0, nan]]),
    ("SeLUExt f32[4]", [[0, *ENDS], [1] * 4], [[SELU_FLOOR, 0, SELU_SCALE, nan]]),
    ("CeLU f32[4]", [[0, *ENDS], [1] * 4], [[1, 0, 1, nan]]),
    ("ReLU6 f32[5]", [[-inf, 0, 3, 6, inf], [1] * 5], [[0, 0, 1, 0, 0]]),
    ("SoftShrink f32[4]", [[-inf, -0.5, 0.5, 1], [1] * 4], [[1, 0, 0, 1]]),
    ("PReLU f32[3] f32[1]", [[-2, 0, inf], 0.25, [1] * 3], [[0.25, 0.25, 1], [-2]]),
    ("PReLU f32[2] f32[1]", [[-2, 3], 0, [1, 1]], [[0, 1], [-2]]),
    ("Atanh f32[3]", [[-1, 0, 1], [1] * 3], [[inf, 1, inf]]),
    ("SmoothL1Loss f32[4] f32[4]", [[0, 1, -1, inf], [0] * 4, [1] * 4], [[0, 1, -1, 1], [0, -1, 1, -1]]),
    ("SmoothL1Loss f32[1] f32[1] beta=0", [1, 1, 1], [[0], [0]]),
    ("KLDiv f32[2] f32[2] reduction=sum", [[-inf, -1], [0, 1], 1], [[0, -1], [0, 2]]),
    ("KLDiv f32[2] f32[2] reduction=sum log_target=true", [[-1, -1], [-inf, 0], 1], [[0, -1], [0, 2]]),
    ("L2Normalize f32[2]", [[0, 0], [1, 2]], [[100, 200]]),
    ("LogSumExp f32[3,2] dim=1", [[1, 1, -inf, 1, -inf, -inf], [1] * 3], [[0.5, 0.5, 0, 1, 0, 0]]),
    ("MaxPool2D f32[1,1,2,3] kernel_size=2,3", [[0, 0, 1, 1, 1, 1], 1], [[0, 0, 1, 0, 0, 0]]),
    ("MaxPool2D f32[1,1,1,2] kernel_size=1,2 padding=0,1", [[-inf, -inf], [2, 3]], [[2, 3]]),
    ("MaskedFill f32[2] bool[2] f32[1]", [[nan, 1], [1, 0], -inf, [2, 3]], [[0, 3], [2]]),
    ("CrossEntropyLoss f32[1,2] i32[1]", [[20, 0], 0, 1], [[-(e**-20), e**-20]]),
    (
        "CrossEntropyLoss f32[3,3] i32[3] reduction=sum",
        [[0, -inf, 0, 1, -inf, -inf, nan, -inf, inf], [0, 0, -100], 1],
        [[-0.5, 0, 0.5, 0, 0, 0, 0, 0, 0]],
    ),
    ("CrossEntropyLoss f32[1,2] i32[1]", [[1, 2], -100, 1], [[0, 0]]),
    (
        f"{ATTENTION} f32[2,2]",
        [[1, 1], [1, 2], [5, 7], [-inf, -inf, -inf, 0], [2, 3]],
        [[0, 0], [0, 0], [0, 3], [0, 0, 0, 0]],
    ),
]


@each_target
@pytest.mark.parametrize(("text", "inputs", "wanted"), VALUES, ids=[row[0] for row in VALUES])
def test_the_value_at_an_edge(text, inputs, wanted, target):
    assert_gives(graph_for(text, target), inputs, [wanted])


@each_target
@pytest.mark.parametrize(("text", "inputs", "wanted"), GRADIENTS, ids=[row[0] for row in GRADIENTS])
def test_the_gradient_at_an_edge(text, inputs, wanted, target):
    assert_gives(graph_for(text, target, backward=True), inputs, wanted)


@each_target
def test_a_long_row_of_half_precision_attention_keeps_its_small_weights(target):
    keys = 40_000
    graph = graph_for(f"ScaledDotProductAttention f16[1,1,1,1] f16[1,1,{keys},1] f16[1,1,{keys},1]", target)
    assert_gives(graph, [0, [0] * keys, [3] * keys], [3])
