from expanders.ops import ABSENT, AnyTensor, NewAxes, Tensor, assumes, expander
from expanders.ops.shape.insertion import insert_axes


@expander("ExpandDims")
# ONNX's axes are places in the result, not inserted one after another.
@assumes(axes=ABSENT, dims=ABSENT)
def expand_expanddims(x: AnyTensor, *, axis: NewAxes) -> Tensor:
    """Inserts a size-1 axis at axis; a list inserts one after another."""
    return insert_axes(x, axis)
