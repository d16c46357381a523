from expanders.ops import Numeric, OutputSwitch, Tensor, expander
from expanders.ops.arithmetic.extrema import route_gradient


@expander("MaximumGrad", returns="dx, dy")
def expand_maximumgrad(
    x: Numeric, y: Numeric, dout: Numeric, *, grad_x: OutputSwitch = True, grad_y: OutputSwitch = True
) -> tuple[Tensor, ...]:
    """The gradient of max(x, y), summed back over broadcast axes; ties go to x."""
    return route_gradient(x >= y, y <= x, x, y, dout, grad_x, grad_y)
