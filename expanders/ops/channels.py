"""The channel axis, for ops that work per channel."""

from expanders.ir.tensor import Tensor
from expanders.ops.expectations import expect_shape
from expanders.support.errors import InvalidRequest


class Channels:
    """Moves between a tensor `x` and vectors with one element for each of its channels."""

    def __init__(self, x: Tensor, last: bool) -> None:
        rank = x.rank
        if rank < 2:
            raise InvalidRequest(
                f"a tensor with channels needs rank 2 or more, got {list(x.shape)}", (x, "shape")
            )
        axis = rank - 1 if last else 1
        self.size = x.shape[axis]
        self.other_axes = (*range(axis), *range(axis + 1, rank))
        self._trailing_units = (1,) * (rank - 1 - axis)

    def expect_vectors(self, **vectors: Tensor) -> None:
        expect_shape((self.size,), **vectors)

    def spread(self, vector: Tensor, size: "int | None" = None) -> Tensor:
        """The vector, shaped to broadcast against `x`. `size` is its own, where that may be 1."""
        return vector.reshape((self.size if size is None else size, *self._trailing_units))

    def vector(self, statistic: Tensor) -> Tensor:
        """A statistic whose other axes were kept, without them."""
        return statistic.reshape((self.size,))

    def sum(self, x: Tensor) -> Tensor:
        return x.sum(self.other_axes, keep_dims=False)
