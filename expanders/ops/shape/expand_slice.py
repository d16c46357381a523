from expanders.ir.sizes import surely_less
from expanders.ops import (
    AnyTensor,
    Declined,
    Ints,
    InvalidRequest,
    Sizes,
    Tensor,
    assumes,
    expander,
    primitives,
)


@expander("Slice")
@assumes(strides=1, steps=1, axes=lambda inputs, attrs: tuple(range(len(inputs[0].shape))))
def expand_slice(x: AnyTensor, *, begin: Sizes, size: Ints) -> Tensor:
    """size elements from begin on each axis; a size of -1 runs to the end."""
    for name, values in (("begin", begin), ("size", size)):
        if len(values) != x.rank:
            raise InvalidRequest(f"{name} must have {x.rank} numbers, got {list(values)}", name)
    end = [x.count(axis) if count == -1 else begin[axis] + count for axis, count in enumerate(size)]
    if any(
        surely_less(stop, start) or surely_less(limit, stop)
        for start, stop, limit in zip(begin, end, x.shape)
    ):
        raise InvalidRequest(
            f"size must stay within {list(x.shape)} from begin {list(begin)}, got {list(size)}",
            "size",
        )
    if any(start == stop for start, stop in zip(begin, end)):
        raise Declined(f"the result must have elements, got size {list(size)}", "size")
    return primitives.StridedSlice(x, begin=begin, end=end, strides=[1] * x.rank) if begin else x
