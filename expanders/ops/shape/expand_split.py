from collections.abc import Sequence
from typing import Annotated

from expanders.ir.node import Attrs
from expanders.ops import ABSENT, Alias, AnyTensor, Axis, InvalidRequest, Positive, Tensor, assumes, expander
from expanders.wire.attrs import Inputs

MAX_PARTS = 10_000


def _part_size(inputs: Inputs, attrs: Attrs) -> object:
    size = inputs[0].shape[attrs["axis"] :][:1]
    return size[0] // attrs["output_num"] if size else ABSENT


@expander("Split", returns="ys")
@assumes(size_splits=_part_size, split=_part_size, split_size=_part_size, sizes=_part_size)
def expand_split(
    x: AnyTensor,
    *,
    axis: Annotated[Axis, Alias("split_dim")] = 0,
    output_num: Annotated[Positive, Alias("num_split", "num_outputs")] = 1,
) -> Sequence[Tensor]:
    """output_num equal parts along axis, 10,000 at most."""
    if output_num > MAX_PARTS:
        raise InvalidRequest(f"output_num {output_num} is past the limit of {MAX_PARTS}", "output_num")
    return x.split(output_num, axis)
