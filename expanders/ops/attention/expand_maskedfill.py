from expanders.ir import shapes
from expanders.ops import AnyTensor, InvalidRequest, Logical, Tensor, expander, expect_broadcastable, where


@expander("MaskedFill")
def expand_maskedfill(x: AnyTensor, mask: Logical, value: AnyTensor) -> Tensor:
    """value where mask, else x; x and mask are broadcast."""
    shape = shapes.broadcast(x.shape, mask.shape)
    if shape is None:
        raise InvalidRequest(
            f"mask must broadcast with shape {list(x.shape)}, got {list(mask.shape)}", "mask"
        )
    if value.dtype != x.dtype:
        raise InvalidRequest(
            f"value must have the type of x, {x.source.dtype}, got {value.source.dtype}", (value, "data_type")
        )
    expect_broadcastable(shape, value=value)
    return where(mask, value, x)
