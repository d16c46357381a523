"""The gradient of an elementwise maximum or minimum."""

from expanders.ops import InvalidRequest, Tensor, expect_shape, where


def route_gradient(
    to_x: Tensor, not_to_y: Tensor, x: Tensor, y: Tensor, dout: Tensor, grad_x: bool, grad_y: bool
) -> tuple[Tensor, ...]:
    """dout goes to x where `to_x` holds and to y elsewhere, and is summed back to each one's shape.

    `not_to_y` is the same test, turned round. A compiler would store a shared one between its two kernels.
    """
    if not (grad_x or grad_y):
        raise InvalidRequest("one of grad_x and grad_y must be true, got neither", "grad_y")
    expect_shape(to_x.shape, dout=dout)
    dx = [where(to_x, dout, 0).sum_to(x.shape)] if grad_x else []
    dy = [where(not_to_y if grad_x else to_x, 0, dout).sum_to(y.shape)] if grad_y else []
    return (*dx, *dy)
