from collections.abc import Sequence

from expanders.ops import AnyTensor, Axis, InvalidRequest, Positive, Tensor, expander

MAX_PARTS = 10_000


@expander("Split", returns="ys")
def expand_split(x: AnyTensor, *, axis: Axis = 0, output_num: Positive = 1) -> Sequence[Tensor]:
    """output_num equal parts along axis, 10,000 at most."""
    if output_num > MAX_PARTS:
        raise InvalidRequest(f"output_num {output_num} is past the limit of {MAX_PARTS}", "output_num")
    return x.split(output_num, axis)
