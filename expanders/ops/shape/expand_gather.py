from expanders.ir import shapes
from expanders.ir.shapes import UNKNOWN
from expanders.ops import AnyTensor, Axis, Declined, Integral, Tensor, expander, primitives


@expander("Gather")
def expand_gather(x: AnyTensor, indices: Integral, *, axis: Axis = 0, batch_dims: int = 0) -> Tensor:
    """Takes indices along axis. A batch_dims other than 0 is declined."""
    if batch_dims:
        raise Declined(f"batch_dims must be 0, got {batch_dims}", ("attr", "batch_dims"))
    axis, x = x.axis(axis), x.reshape(shapes.stored(x.shape))
    if indices.rank > 1 and UNKNOWN in x.shape + indices.shape:
        return primitives.Gather(x, indices, axis=axis)
    # MindSpore only ever hands its compiler a vector of indices.
    vector = indices.reshape((UNKNOWN if UNKNOWN in indices.shape else indices.count(),))
    return primitives.Gather(x, vector, axis=axis).reshape(shapes.with_size(x.shape, axis, indices.shape))
