"""Weights that onnxruntime stores several to a byte, with a scale for each block."""

import operator
from collections.abc import Sequence
from typing import Any, Callable, Literal, Optional

import numpy as np

from expanders import primitives as p
from expanders.ir import sizes
from expanders.ir.arrays import Array
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Inferred, Primitive
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.quantized import in_groups
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, array, converted, part, shaped, standard, trailing
from expanders.ops import Declined, Positive, Tensor, full, iota, where

Bits = Literal[2, 4, 8]


class _Decode(Primitive):
    always_folds = True

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        packed, table = operands
        return (*packed.shape, table.shape[1]), table.dtype, DEFAULT

    def compute(self, *arrays: Any) -> Any:
        packed, table = arrays
        if table[0].nbytes not in (1, 2, 4, 8):
            return table[packed]
        # NumPy is several times quicker with a row as one element.
        rows = np.ascontiguousarray(table).view(f"u{table[0].nbytes}")[:, 0]
        return np.ascontiguousarray(rows[packed])[..., None].view(table.dtype)


# For each code, its row of a table. Unlike a Gather, it is never left for the model to do on its weights.
Decode = _Decode("Decode")


@Decode.lowering(exact=True)
def decode_by_gathering(packed: Tensor, table: Tensor) -> Tensor:
    return p.Gather(table, packed.astype("int32"), axis=0)


def _fields(bits: int) -> Array:
    """The numbers that each byte holds. Its first is in the lowest bits."""
    return np.asarray((np.arange(256)[:, None] >> np.arange(0, 8, bits)) % 2**bits)


def _decoded(packed: Tensor, table: Array, dtype: str) -> Tensor:
    if packed.dtype != "uint8":
        raise Declined(f"packed weights must be uint8, got {packed.dtype}")
    rows = Decode.emit((packed, array(table, dtype)))
    return rows.reshape((*packed.shape[:-1], packed.shape[-1] * table.shape[1]))


def unpacked(packed: Tensor, bits: int, count: int, *, centred: bool = False) -> Tensor:
    """The first `count` numbers along the last axis, as uint8; if `centred`, less their midpoint, as int8."""
    if centred:
        packed = _decoded(packed, _fields(bits) - 2 ** (bits - 1), "int8")
    elif bits < 8:
        packed = _decoded(packed, _fields(bits), "uint8")
    return part(packed, -1, 0, count)


def _count_of_blocks(size: int, block_size: int) -> int:
    if block_size < 16 or block_size & (block_size - 1):
        raise Declined(f"block_size={block_size} is not a power of 2 from 16 up")
    return (size + block_size - 1) // block_size


def _block_sums(x: Tensor, block_size: int) -> Tensor:
    if missing := -x.shape[-1] % block_size:
        x = x.pad([0] * x.rank, [*[0] * (x.rank - 1), missing])
    return x.reshape((*x.shape[:-1], x.shape[-1] // block_size, block_size)).sum(-1, keep_dims=False)


def _matmul_nbits(narrowest: int) -> Callable[..., Tensor]:
    def matmul_nbits(
        a: Tensor,
        packed: Tensor,
        scales: Tensor,
        zero_points: Optional[Tensor] = None,
        g_idx: Optional[Tensor] = None,
        bias: Optional[Tensor] = None,
        *,
        K: Positive,
        N: Positive,
        block_size: int,
        bits: Bits = 4,
        accuracy_level: int = 0,
        weight_prepacked: Literal[0] = 0,
    ) -> Tensor:
        """Blocked DequantizeLinear and MatMul. With g_idx: plain floats, and no zero_points."""
        blocks = _count_of_blocks(K, block_size)
        a = trailing(a.source, -1)
        a = shaped(a, *a.shape[:-1], K)
        if any(sizes.same(size, 0) for size in packed.shape):
            # The projection has been left out.
            y = full((*a.shape[:-1], N), 0, a.dtype)
            return y if bias is None else y + shaped(bias, N).astype(y.dtype)
        packed_zeros = zero_points if zero_points is not None and zero_points.dtype == "uint8" else None
        centred = packed_zeros is None
        dtype = f"{'int' if centred else 'uint'}{max(bits, narrowest)}"

        def repacked(x: Tensor, stored: int, count: int) -> Tensor:
            rows = unpacked(x.reshape((N, -(-stored * bits // 8))), bits, count, centred=centred)
            return converted(rows.swap_axes(0, 1), dtype)

        def per_block(x: Tensor) -> Tensor:
            return x.reshape((N, blocks)).swap_axes(0, 1)

        numbers = repacked(packed, blocks * block_size, K)
        scale = per_block(scales.source).astype(a.dtype)
        if g_idx is None:
            zeros = None if packed_zeros is None else repacked(packed_zeros, blocks, blocks)
            weight = standard("DequantizeLinear", numbers, scale, zeros, axis=0, block_size=block_size)
        elif zero_points is None:
            # Each row names its block, which no standard op can be told.
            weight = converted(numbers, a.dtype) * Decode.emit((part(shaped(g_idx, None), 0, 0, K), scale))
        else:
            raise Declined(
                "onnxruntime passes over zero_points where there is a g_idx; quantize without act-order"
            )
        y = standard("MatMul", a, weight)
        if zero_points is not None and centred:
            # DequantizeLinear has no fractional zero point. One shifts a whole block, whose sum will do.
            shifts = per_block(zero_points - 2 ** (bits - 1)) * per_block(scales)
            y = y.floating() - _block_sums(a.floating(), block_size) @ shifts
        return y if bias is None else y + shaped(bias, N).astype(y.dtype)

    return matmul_nbits


adapter("MatMulNBits", MICROSOFT)(_matmul_nbits(narrowest=4))
# Types of 2 bits came four opsets after those of 4.
adapter("MatMulNBits", MICROSOFT, needs=("DequantizeLinear",))(_matmul_nbits(narrowest=2))


# What each code of 4 bits stands for. FP4 has a sign bit; NF4 has quantiles of the normal distribution.
_FP4 = np.outer([1, -1], [0, 1 / 16, 8, 12, 4, 6, 2, 3]).ravel() / 12
_NF4 = np.concatenate(
    [
        [-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0],
        [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1],
    ]
)


@adapter("MatMulBnb4", MICROSOFT)
def matmul_bnb4(
    a: Tensor,
    packed: Tensor,
    absmax: Tensor,
    *,
    K: Positive,
    N: Positive,
    block_size: int,
    quant_type: Switch,
    transB: Literal[1] = 1,
    training_mode: Switch = 0,
) -> Tensor:
    """The weights become plain floats, since no standard type has these codes. Not transB=0."""
    scales = absmax.reshape((_count_of_blocks(N * K, block_size),))
    # Here a byte's first code is in its highest bits.
    table = (_FP4, _NF4)[quant_type][_fields(4)[:, ::-1]]
    numbers = part(_decoded(packed.reshape(((N * K + 1) // 2,)), table, a.dtype), 0, 0, N * K)
    weight = in_groups(operator.mul, numbers, [scales], 0, block_size).reshape((N, K))
    return standard("MatMul", a.source, weight.swap_axes(0, 1).astype(a.source.dtype))


def _gathered_nibbles(table: Tensor, indices: Tensor, axis: int) -> Tensor:
    """As bytes, since Gather has no 4-bit types. Where it can be, the table is still stored two to a byte."""
    numbers, width, is_signed = converted(table, "int8"), table.shape[-1], table.dtype == "int4"
    if axis == table.rank - 1 or isinstance(width, sizes.Size) or width % 2:
        return p.Gather(numbers, indices, axis=axis)
    pairs = (numbers + 8 * is_signed).astype("uint8").reshape((*table.shape[:-1], width // 2, 2))
    packed = pairs[..., 0] + 16 * pairs[..., 1]
    return unpacked(p.Gather(packed, indices, axis=axis), 4, width, centred=is_signed)


@adapter("GatherBlockQuantized", MICROSOFT, dtypes=("scales",))
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Optional[Tensor] = None,
    *,
    bits: Bits = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Of integers. Only the rows that are asked for are unpacked. An index out of range gives zeros."""
    is_packed = data.dtype == "uint8"
    if not is_packed and data.dtype not in ("int4", "uint4"):
        raise Declined(f"data of {data.dtype} is not supported")
    gathered, quantized = scales.axis(gather_axis), scales.axis(quantize_axis)
    data = shaped(data, *[None] * scales.rank)
    _count_of_blocks(data.shape[quantized], block_size)
    if is_packed and (gathered != 0 or quantized != scales.rank - 1):
        raise Declined("uint8 data must be gathered on its first axis, and quantized on its last")
    indices = trailing(indices).astype("int64")
    rows = data.shape[gathered]
    in_range = (indices >= -rows) & (indices < rows)
    indices = where(in_range, where(indices < 0, indices + rows, indices), 0)

    def picked(table: Tensor, at: Tensor) -> Tensor:
        table = shaped(table.source, *[None] * scales.rank)
        return (
            _gathered_nibbles(table, at, gathered)
            if "int4" in table.dtype
            else p.Gather(table, at, axis=gathered)
        )

    numbers = picked(data, indices)
    if is_packed:
        numbers = unpacked(numbers, bits, numbers.shape[-1] * (8 // bits), centred=zero_points is None)

    def for_each_number(table: Tensor) -> Tensor:
        if gathered == quantized:
            return picked(table, p.Div(indices, block_size)).floating()
        own = picked(table, indices)
        own = unpacked(own, bits, scales.shape[-1]) if table.dtype == "uint8" else own
        axis = quantized if quantized < gathered else quantized - scales.rank
        blocks = p.Div(iota(numbers.shape[axis], "int64"), block_size)
        return shaped(p.Gather(own.floating(), blocks, axis=axis), *numbers.shape)

    y = numbers.floating() if zero_points is None else numbers.floating() - for_each_number(zero_points)
    is_found = in_range.reshape((*in_range.shape, *(1,) * (scales.rank - gathered - 1)))
    return where(is_found, y * for_each_number(scales), 0)
