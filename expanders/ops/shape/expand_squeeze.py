from expanders.ir import shapes
from expanders.ir.shapes import UNKNOWN
from expanders.ops import AnyTensor, Axes, Declined, InvalidRequest, Tensor, expander


@expander("Squeeze")
def expand_squeeze(x: AnyTensor, *, axis: Axes = None) -> Tensor:
    """Drops the size-1 axes named, or all of them."""
    dropped = x.axes(axis)
    if axis is None:
        if UNKNOWN in x.shape:
            raise Declined(
                f"a size that is unknown (-1) may or may not be 1 in {list(x.shape)}", (x, "shape")
            )
        return x.reshape(shapes.without_units(x.shape))
    if any(size not in (1, UNKNOWN) for at, size in enumerate(x.shape) if at in dropped):
        raise InvalidRequest(f"axis must name sizes of 1 in {list(x.shape)}, got {list(dropped)}", "axis")
    return x.reshape([size for at, size in enumerate(x.shape) if at not in dropped])
