"""Inputs for one node, with sizes that agree and values that mean something."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, helper

from expanders.onnx import protos
from expanders.onnx.protos import MICROSOFT, STANDARD
from expanders.onnx.type_protos import Dims, dims_of, infer, tensor_type
from expanders.support.errors import LimitExceeded

Feed = dict[str, Any]
MAX_SAMPLE_ELEMENTS = 2**28

# The axes of each input, spelt for each rank that it may have. Batch, Sequence, Past and Total lengths;
# Heads, Groups of them, and the Depth of one; the hidden size of a Query, of a Key, and of all three (W);
# the Maximum position and the Rotated pairs; the Input's hidden size.
_MASK = "B BT BST"
_LAYOUTS = {
    (MICROSOFT, "GroupQueryAttention"): "BSQ,BSK,BSK,BGPD,BGPD,B,,MR,MR,BS,BHST,H",
    (MICROSOFT, "MultiHeadAttention"): f"BSQ,BSQ BHSD,BSQ BHSD,W,{_MASK},BHST,BHPD,BHPD",
    (MICROSOFT, "Attention"): f"BSI,IW,W,{_MASK},2BHPD,BHST",
    (MICROSOFT, "RotaryEmbedding"): "BSQ BHSD,BS 1,MR,MR",
    (STANDARD, "RotaryEmbedding"): "BSQ BHSD,MR BSR,MR BSR,BS",
    (STANDARD, "Attention"): "BSQ BHSD,BSK BGSD,BSK BGSD,ST T HST BHST,BGPD,BGPD,B",
}
# A prompt, one step after it, and several.
_BATCH_LENGTH_PAST = ((2, 5, 0), (2, 1, 4), (1, 3, 2))


def feeds(
    node: NodeProto, types: Mapping[str, TypeProto], fed: set[str], random: np.random.Generator
) -> Iterator[Iterator[Feed]]:
    """For each trial, the candidates for the inputs in `fed`: only running the node tells which fit."""
    for batch, length, past in _BATCH_LENGTH_PAST:
        if protos.op_id(node) in _LAYOUTS:
            feed = _by_layout(node, types, {"B": batch, "S": length, "P": past}, random)
            yield iter([{name: feed[name] for name in fed}])
        elif protos.op_id(node) == (MICROSOFT, "FusedConv") and dims_of(types[node.input[1]]):
            yield iter([_for_convolution(node, types, fed, batch, random)])
        else:
            yield _by_guessing(node, types, fed, length, random)


def _by_guessing(
    node: NodeProto, types: Mapping[str, TypeProto], fed: set[str], size: int, random: np.random.Generator
) -> Iterator[Feed]:
    """Unknown sizes are all alike, but for one axis that may have to match a weight or an attr."""
    stated = [dim for each in types.values() for dim in dims_of(each) or ()]
    known = {
        each for each in (*stated, *protos.attrs_of(node).values()) if isinstance(each, int) and each > 1
    }
    for rank in (3, 2, 4, 1, 5):
        for axis, special in [(0, size), *((axis, each) for each in sorted(known) for axis in (-1, 1, -2))]:
            feed = {}
            for name in sorted(fed):
                dims = dims_of(types[name])
                guess = [size] * (rank if dims is None else len(dims))
                if -len(guess) <= axis < len(guess):
                    guess[axis] = special
                feed[name] = _drawn(types[name], _filled(dims, guess), 2, random)
            yield feed


def _by_layout(
    node: NodeProto, types: Mapping[str, TypeProto], sizes: dict[str, int], random: np.random.Generator
) -> Feed:
    attrs = protos.attrs_of(node)
    layouts = {}
    for name, spellings in zip(node.input, _LAYOUTS[protos.op_id(node)].split(",")):
        if name:
            dims, choices = dims_of(types[name]), spellings.split(" ")
            layouts[name] = next((each for each in choices if dims and len(each) == len(dims)), choices[0])
    grouped = node.op_type == "GroupQueryAttention"
    if grouped and not node.input[1]:
        layouts[node.input[0]] = "BSW"
    if not any("P" in each for each in layouts.values()):
        sizes["P"] = 0
    for name, layout in layouts.items():
        sizes.update(
            (axis, dim) for axis, dim in zip(layout, dims_of(types[name]) or ()) if isinstance(dim, int)
        )
    heads = sizes.setdefault("H", attrs.get("num_heads") or attrs.get("q_num_heads") or 2)
    groups = sizes.setdefault("G", attrs.get("kv_num_heads") or heads)
    parts = {"Q": heads, "K": groups, "W": heads + 2 * groups}
    depth = next(
        (sizes[axis] // count for axis, count in parts.items() if axis in sizes), 2 * sizes.get("R", 8)
    )
    depth = sizes.setdefault("D", depth)
    total = sizes["S"] + sizes["P"]
    pairs = (attrs.get("rotary_embedding_dim") or depth) // 2
    defaults = {"1": 1, "2": 2, "I": 8, "M": 64, "R": pairs, "T": total}
    sizes = {**defaults, **{axis: count * depth for axis, count in parts.items()}, **sizes}

    feed = {}
    for name, layout in layouts.items():
        dims = dims_of(types[name])
        guess = [sizes[axis] for axis in layout]
        shape = _filled(dims, guess if dims is None or len(dims) == len(guess) else [1] * len(dims))
        feed[name] = _drawn(types[name], shape, sizes["S"] + 1 if layout == "BS" else 2, random)
        if layout == "B":
            # The first row is full, and each that follows has one more token of padding.
            lengths = np.maximum(total - np.arange(feed[name].size), 1) - grouped
            feed[name] = lengths.reshape(shape).astype(feed[name].dtype)
    if grouped:
        feed[node.input[6]] = np.full_like(feed[node.input[6]], total)
    return feed


def _for_convolution(
    node: NodeProto, types: Mapping[str, TypeProto], fed: set[str], batch: int, random: np.random.Generator
) -> Feed:
    attrs = {name: value for name, value in protos.attrs_of(node).items() if "activation" not in name}
    dims = dims_of(types[node.input[1]]) or ()
    kernel = _filled(dims, [2 * attrs.get("group", 1), 2, *attrs.get("kernel_shape", [3] * len(dims))])
    image = [batch, kernel[1] * attrs.get("group", 1), *(4 * size + 1 for size in kernel[2:])]
    image = _filled(dims_of(types[node.input[0]]), image)
    operands = {"x": tensor_type(TensorProto.FLOAT, image), "w": tensor_type(TensorProto.FLOAT, kernel)}
    found = infer(helper.make_node("Conv", ["x", "w"], ["y"], **attrs), {STANDARD: 11}, operands, {})
    result = _filled(dims_of(found.get("y", TypeProto())), image)
    shapes = zip(node.input, (image, kernel, kernel[:1], result))
    return {name: _drawn(types[name], shape, 2, random) for name, shape in shapes if name in fed}


def _filled(dims: Dims, guess: list[int]) -> list[int]:
    return (
        guess if dims is None else [dim if isinstance(dim, int) else size for dim, size in zip(dims, guess)]
    )


def _drawn(proto: TypeProto, shape: list[int], limit: int, random: np.random.Generator) -> Any:
    """Integers are indices or masks, below `limit`, unless they are bytes of packed weights."""
    dtype = np.dtype(protos.dtype_name(proto.tensor_type.elem_type))
    if prod(shape) > MAX_SAMPLE_ELEMENTS:
        raise LimitExceeded(f"an input of shape {shape} is too large to sample")
    if "float" in dtype.name:
        return np.asarray(random.standard_normal(shape, np.float32)).astype(dtype)
    return np.asarray(
        random.integers(256 if dtype == np.uint8 else limit, size=shape, dtype=np.int32)
    ).astype(dtype)
