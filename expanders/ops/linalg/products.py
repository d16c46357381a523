"""The matrix product that MatMul, BatchMatMul, Dense and Conv2D share."""

from math import prod
from typing import Optional

from expanders.ir import dtypes, sizes
from expanders.ops import InvalidRequest, Tensor, matmul, primitives


def product(
    a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False, dst_type: Optional[str] = None
) -> Tensor:
    """A `dst_type` that is a float is left to the op's declaration, which rounds the result once."""
    for name, matrix in (("a", a), ("b", b)):
        if matrix.rank < 2:
            raise InvalidRequest(
                f"{name} must have rank 2 or more, got {list(matrix.shape)}", (matrix, "shape")
            )
    kinds = dtypes.FLOATS if a.dtype in dtypes.FLOATS else dtypes.REALS
    if dst_type is not None and dst_type not in kinds:
        wanted = "float" if a.dtype in dtypes.FLOATS else "float or integer"
        raise InvalidRequest(f"dst_type must be a {wanted} type for these inputs, got {dst_type}", "dst_type")
    if dst_type in dtypes.FLOATS:
        a, b, dst_type = a.floating(), b.floating(), None
    attrs = {"transpose_a": transpose_a, "transpose_b": transpose_b, "dst_type": dst_type or a.dtype}
    primitive = primitives.MatMul if a.rank == b.rank == 2 else primitives.BatchMatMul
    if (a.shape[-2 if transpose_a else -1], b.shape[-1 if transpose_b else -2]) != (1, 1):
        return primitive(a, b, **attrs)
    # With an inner dimension of 1 there is nothing to add up.
    primitive.infer((a, b), attrs)
    a, b = (a.astype(dst_type), b.astype(dst_type)) if dst_type else (a, b)
    return (a.swap_axes(-1, -2) if transpose_a else a) * (b.swap_axes(-1, -2) if transpose_b else b)


def project(x: Tensor, weight: Tensor) -> Tensor:
    """x weight^T over the last axis, for a weight of [outputs, 1..., inputs].

    As one tall matrix, x gives weight its gradient in one product too.
    """
    *batch, size = x.shape
    outputs = weight.shape[0]
    # No Reshape in a reply could take rows apart into two unknown sizes.
    is_flattened = sum(not sizes.is_known(each) for each in batch) <= 1
    rows = x.reshape((prod(batch), size)) if is_flattened else x
    y = matmul(rows, weight.reshape((outputs, weight.shape[-1])), transpose_b=True)
    return y.reshape((*batch, outputs))
