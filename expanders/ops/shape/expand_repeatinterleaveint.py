from typing import Optional

from expanders.ir import shapes
from expanders.ir.shapes import UNKNOWN
from expanders.ops import ANY, AnyTensor, Axis, Count, Declined, Tensor, assumes, expander, primitives


@expander("RepeatInterleaveInt")
@assumes(output_size=ANY)
def expand_repeatinterleaveint(x: AnyTensor, *, repeats: Count, dim: Optional[Axis] = None) -> Tensor:
    """Each slice along dim, repeats times in a row; without dim, x is flattened first."""
    if repeats == 0:
        raise Declined("the result must have elements, got repeats 0", "repeats")
    axis = x.axis(dim or 0)
    if dim is None or not x.shape:
        x = x.reshape((x.count(),))
    size = x.shape[axis]
    column = x.reshape(shapes.with_size(x.shape, axis, (size, 1)))
    if UNKNOWN in x.shape:
        repeated = primitives.Tile(column, multiples=shapes.with_size((1,) * x.rank, axis, (1, repeats)))
    else:
        repeated = column.broadcast_to(shapes.with_size(x.shape, axis, (size, repeats)))
    return repeated.reshape(shapes.with_size(x.shape, axis, [size * repeats]))
