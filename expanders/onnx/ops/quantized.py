"""Weights quantized in blocks. They stay packed in the file, and the graph unpacks them."""

from typing import Literal, Optional, Union

from expanders import primitives as p
from expanders.onnx.adapting import adapter
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import converted, part, shaped, trailing
from expanders.ops import Declined, Tensor, concat, iota, where

Bits = Literal[2, 4, 8]


def _unpacked(packed: Tensor, bits: int, count: int) -> Tensor:
    """The first `count` numbers along the last axis. A byte holds its first in the lowest bits."""
    numbers = packed.astype("int32")
    if bits < 8:
        fields = [p.FloorMod(p.Div(numbers, 2**shift), 2**bits)[..., None] for shift in range(0, 8, bits)]
        numbers = concat(fields, axis=-1).reshape((*packed.shape[:-1], packed.shape[-1] * len(fields)))
    return part(numbers, -1, 0, count)


def _check_block_size(block_size: int) -> None:
    if block_size < 16 or block_size & (block_size - 1):
        raise Declined(f"block_size={block_size} is not a power of 2 from 16 up")


@adapter("MatMulNBits", MICROSOFT)
def matmul_nbits(
    a: Tensor,
    packed: Tensor,
    scales: Tensor,
    zero_points: Optional[Tensor] = None,
    g_idx: Optional[Tensor] = None,
    bias: Optional[Tensor] = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Bits = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    """accuracy_level is the least accuracy that will do, so float32 honours every level."""
    _check_block_size(block_size)
    if g_idx is not None:
        raise Declined("the deprecated input g_idx is not supported")
    blocks = -(-K // block_size)
    weight = _unpacked(packed.reshape((N, blocks, block_size * bits // 8)), bits, block_size).astype(a.dtype)
    if zero_points is None:
        weight = weight - 2 ** (bits - 1)
    else:
        if zero_points.dtype == "uint8":
            zero_points = _unpacked(zero_points.reshape((N, -(-blocks * bits // 8))), bits, blocks)
        weight = weight - zero_points.astype(a.dtype).reshape((N, blocks, 1))
    weight = part((weight * scales.reshape((N, blocks, 1))).reshape((N, blocks * block_size)), 1, 0, K)
    a = trailing(a, -1)
    y = shaped(a, *a.shape[:-1], K) @ weight.swap_axes(0, 1)
    return y if bias is None else y + shaped(bias, N)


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
    """Only the rows that are asked for are unpacked. An index out of range gives zeros."""
    _check_block_size(block_size)
    is_packed = data.dtype == "uint8"
    if not is_packed:
        if data.dtype not in ("int4", "uint4"):
            raise Declined(f"data of {data.dtype} is not supported")
        data, zero_points = (
            converted(data, "int8"),
            None if zero_points is None else converted(zero_points, "int8"),
        )
    gathered, quantized = scales.axis(gather_axis), scales.axis(quantize_axis)
    data = shaped(data, *[None] * scales.rank)
    if is_packed and (gathered != 0 or quantized != scales.rank - 1):
        raise Declined("uint8 data must be gathered on its first axis, and quantized on its last")
    indices = trailing(indices).astype("int64")
    rows = data.shape[gathered]
    in_range = (indices >= -rows) & (indices < rows)
    indices = where(in_range, where(indices < 0, indices + rows, indices), 0)
    numbers = p.Gather(data, indices, axis=gathered)
    if is_packed:
        numbers = _unpacked(numbers, bits, numbers.shape[-1] * (8 // bits))

    def for_each_number(per_block: Tensor) -> Tensor:
        if gathered == quantized:
            return p.Gather(per_block, p.Div(indices, block_size), axis=gathered)
        axis = quantized if quantized < gathered else quantized - scales.rank
        blocks = p.Div(iota(numbers.shape[axis], "int64"), block_size)
        return shaped(
            p.Gather(p.Gather(per_block, indices, axis=gathered), blocks, axis=axis), *numbers.shape
        )

    zero: Union[Tensor, int] = 2 ** (bits - 1) if is_packed else 0
    if zero_points is not None:
        zero_points = shaped(zero_points, *[None] * scales.rank)
        zero_points = _unpacked(zero_points, bits, scales.shape[-1]) if is_packed else zero_points
        zero = for_each_number(zero_points).astype(scales.dtype)
    y = (numbers.astype(scales.dtype) - zero) * for_each_number(scales)
    return where(in_range.reshape((*in_range.shape, *(1,) * (scales.rank - gathered - 1))), y, 0)
