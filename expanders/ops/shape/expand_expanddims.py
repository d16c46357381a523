from expanders.ops import AnyTensor, NewAxes, Tensor, expander
from expanders.ops.shape.insertion import insert_axes


@expander("ExpandDims")
def expand_expanddims(x: AnyTensor, *, axis: NewAxes) -> Tensor:
    """Inserts a size-1 axis at axis; a list inserts one after another."""
    return insert_axes(x, axis)
