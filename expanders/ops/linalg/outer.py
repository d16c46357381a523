"""The one matrix product that is worth expanding."""

from expanders.ops import Declined, InvalidRequest, Tensor, primitives


def outer_product(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Tensor:
    """With an inner dimension of 1, a product is a broadcast Mul. Any other is the compiler's own work."""
    for name, matrix in (("a", a), ("b", b)):
        if matrix.rank < 2:
            raise InvalidRequest(
                f"{name} must have rank 2 or more, got {list(matrix.shape)}", (matrix, "shape")
            )
    primitives.MatMul.infer(
        (a, b), {"transpose_a": transpose_a, "transpose_b": transpose_b, "dst_type": a.dtype}
    )
    inner = a.shape[-2 if transpose_a else -1], b.shape[-1 if transpose_b else -2]
    if inner != (1, 1):
        size = inner[0] if inner[0] != 1 else inner[1]
        raise Declined(f"only an inner dimension of 1 is expanded, got {size}", (a, "shape"))
    return (_transposed(a) if transpose_a else a) * (_transposed(b) if transpose_b else b)


def _transposed(x: Tensor) -> Tensor:
    return x.transpose((*range(x.rank - 2), x.rank - 1, x.rank - 2))
