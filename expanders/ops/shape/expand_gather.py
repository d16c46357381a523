from expanders.ir import shapes
from expanders.ops import ABSENT, AnyTensor, Axis, Declined, Integral, Tensor, assumes, expander, primitives


@expander("Gather")
# With dim, PyTorch's gather takes single elements.
@assumes(dim=ABSENT, dims=ABSENT)
def expand_gather(x: AnyTensor, indices: Integral, *, axis: Axis = 0, batch_dims: int = 0) -> Tensor:
    """Takes indices along axis. A batch_dims other than 0 is declined."""
    if batch_dims:
        raise Declined(f"batch_dims must be 0, got {batch_dims}", "batch_dims")
    axis, _ = x.axis(axis), indices.rank
    return primitives.Gather(x.reshape(shapes.stored(x.shape)), indices, axis=axis)
