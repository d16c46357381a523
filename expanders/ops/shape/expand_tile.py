from typing import Annotated

from expanders.ir import shapes
from expanders.ir.shapes import UNKNOWN
from expanders.ops import Alias, AnyTensor, Declined, Sizes, Tensor, expander, primitives


@expander("Tile")
def expand_tile(x: AnyTensor, *, multiples: Annotated[Sizes, Alias("repeats")]) -> Tensor:
    """Repeats x by multiples, aligned at the last axis."""
    if 0 in multiples:
        raise Declined(f"the result must have elements, got multiples {list(multiples)}", "multiples")
    multiples = shapes.at_rank(multiples, x.rank)
    shape = shapes.at_rank(x.shape, len(multiples))
    if shapes.is_scalar(multiples):
        return x.reshape(shape)
    if UNKNOWN not in shape and all(1 in pair for pair in zip(shape, multiples)):
        return x.broadcast_to([size * times for size, times in zip(shape, multiples)])
    return primitives.Tile(x.reshape(shape), multiples=multiples)
