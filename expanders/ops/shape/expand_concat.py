from expanders.ir import shapes
from expanders.ops import AnyTensor, Axis, InvalidRequest, Tensor, concat, expander


@expander("Concat")
def expand_concat(*xs: AnyTensor, axis: Axis = 0) -> Tensor:
    """The inputs joined along axis."""
    parts = [x.reshape(shapes.stored(x.shape[: x.rank])) for x in xs]
    first, axis = parts[0], parts[0].axis(axis)
    for x in parts:
        rests = [shapes.with_size(each.shape, axis, ()) for each in (first, x)]
        if x.rank != first.rank or not shapes.compatible(*rests):
            raise InvalidRequest(
                f"inputs may differ only on axis {axis}, got {list(first.shape)} and {list(x.shape)}",
                (x, "shape"),
            )
    return concat(parts, axis=axis)
