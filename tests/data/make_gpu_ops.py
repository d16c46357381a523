"""Writes gpu-ops.npz beside this file. Needs torch and transformers."""

import json
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from transformers import T5Config
from transformers.models.t5.modeling_t5 import T5Attention

torch.manual_seed(0)
torch.set_grad_enabled(False)
arrays, cases = {}, {}


def case(name, inputs, outputs, **attrs):
    cases[name] = {"inputs": len(inputs), "outputs": len(outputs), "attrs": attrs}
    for role, tensors in (("input", inputs), ("output", outputs)):
        arrays.update({f"{name}/{role}{at}": np.asarray(x) for at, x in enumerate(tensors) if x is not None})


def last(x):
    return x.permute(0, 2, 3, 1)


# So small that epsilon matters.
x, skip = 0.01 * torch.randn(2, 2, 6, 3, 2)
gamma, beta, bias = torch.randn(3, 6)
case(
    "GroupNorm",
    [last(x), gamma, beta],
    [last(functional.group_norm(x, 3, gamma, beta))],
    groups=3,
    activation=0,
)
y = functional.silu(functional.group_norm(x, 2, gamma, beta, 1e-4))
case("GroupNorm-silu", [x, gamma, beta], [y], groups=2, activation=1, channels_last=0, epsilon=1e-4)
total = x + skip
y = functional.group_norm(total, 3, gamma, beta)
case("SkipGroupNorm", [last(x), gamma, beta, last(skip)], [last(y), last(total)], groups=3, activation=0)
total = x + skip[..., :1, :1] + bias[:, None, None]
y = functional.silu(functional.group_norm(total, 2, gamma, beta))
for name, each in (("rows", skip[..., 0, 0]), ("units", last(skip[..., :1, :1]))):
    case(f"SkipGroupNorm-{name}", [last(x), gamma, beta, each, bias], [last(y)], groups=2, activation=1)

x, weight, addend = torch.randn(1, 4, 5, 6), torch.randn(6, 2, 3, 2), torch.randn(1, 6, 3, 5)
y = functional.conv2d(x, weight, bias, (2, 1), (1, 0), groups=2)
window = {"strides": [2, 1], "pads": [1, 0, 1, 0], "group": 2}
case("NhwcConv", [last(x), last(weight), bias], [last(y)], **window)
inputs = [last(x), weight, bias, last(addend)]
case("NhwcFusedConv", inputs, [last(torch.relu(y + addend))], activation="Relu", **window)

x, skip = torch.randn(2, 2, 3, 6)
value, gate = (x + bias).chunk(2, -1)
case("BiasSplitGelu", [x, bias], [value * functional.gelu(gate)])
case("BiasAdd", [x, bias, skip], [x + bias + skip])
weight = torch.randn(6, 6)
case("GemmFastGelu", [x, weight, bias], [functional.gelu(x @ weight + bias, approximate="tanh")])

for name, is_decoder, buckets, distance, keys in (
    ("encoder", False, 32, 128, 140),
    ("decoder", True, 8, 20, 24),
):
    config = T5Config(
        d_model=4,
        num_heads=2,
        is_decoder=is_decoder,
        relative_attention_num_buckets=buckets,
        relative_attention_max_distance=distance,
    )
    layer = T5Attention(config, has_relative_attention_bias=True, layer_idx=0)
    # The schema says that it is stored by columns.
    table = layer.relative_attention_bias.weight.T.reshape(buckets, 2)
    attrs = {"max_distance": distance, **({} if is_decoder else {"is_bidirectional": 1})}
    case(f"RelativePositionBias-{name}", [table, keys, keys], [layer.compute_bias(keys, keys)], **attrs)

positions, weight, offsets, eco = (
    torch.randn(1, 2, 3, 3),
    torch.randn(3, 4),
    torch.randn(4),
    torch.randn(1, 2, 1, 1),
)
queries = (x + bias).reshape(2, 3, 2, 3).transpose(1, 2)
u, r = torch.sigmoid((queries @ weight + offsets).view(2, 2, 3, 2, 2).sum(-1)).chunk(2, -1)
y = (u * (r * eco - 1) + 2) * positions
case("GatedRelativePositionBias", [x, bias, positions, weight, offsets, eco], [y], num_heads=2)

np.savez_compressed(Path(__file__).with_name("gpu-ops.npz"), cases=json.dumps(cases), **arrays)
