from expanders.ir import shapes
from expanders.ops import AnyTensor, Axis, Integral, Positive, Tensor, expander, expect_shape, where
from expanders.ops.one_hot import one_hot


@expander("OneHotExt", returns="y: on")
def expand_onehotext(
    indices: Integral, on: AnyTensor, off: AnyTensor, *, num_classes: Positive, axis: Axis = -1
) -> Tensor:
    """A new axis of num_classes, holding on at the index and off elsewhere."""
    expect_shape((), on=on, off=off)
    is_on = one_hot(indices, num_classes, shapes.normalise_axis(axis, indices.rank + 1))
    return where(is_on, on, off)
