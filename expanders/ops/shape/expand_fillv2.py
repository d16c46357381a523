from expanders.ops import AnyTensor, Declined, Ints, InvalidRequest, Tensor, expander, expect_broadcastable


@expander("FillV2")
def expand_fillv2(value: AnyTensor, *, shape: Ints) -> Tensor:
    """value broadcast to shape."""
    if min(shape, default=1) < 1:
        error = Declined if min(shape) >= -2 else InvalidRequest
        raise error(f"shape must hold known, positive sizes, got {list(shape)}", "shape")
    expect_broadcastable(shape, value=value)
    return value.broadcast_to(shape)
