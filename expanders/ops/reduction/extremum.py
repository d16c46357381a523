"""What ArgMaxWithValue and ArgMinWithValue share."""

from expanders.ops import Tensor, iota, with_derivative
from expanders.ops.stable import weighted


def found_at(index: Tensor, value: Tensor, x: Tensor, axis: int) -> Tensor:
    """`value`, the element of x at `index`, with all its gradient going there and none to a tie."""

    def scatter(x: Tensor, value: Tensor, dvalue: Tensor) -> Tensor:
        at, shape = x.axis(axis), x.shape or (1,)
        kept = (*shape[:at], 1, *shape[at + 1 :])
        positions = iota(shape[at]).reshape((shape[at], *[1] * (len(shape) - 1 - at)))
        return weighted((positions == index.reshape(kept)).floating(), dvalue.reshape(kept))

    return with_derivative(x, value, scatter, elementwise=False)
