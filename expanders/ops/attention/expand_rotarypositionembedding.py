from typing import Annotated

from expanders.expansion.annotations import AttrAnnotation
from expanders.ir import conversions
from expanders.ir.tensor import without_overflow
from expanders.ops import Tensor, assumes, expander, expect_broadcastable, expect_multiple
from expanders.ops.attention.rotation import rotate

Mode = Annotated[
    int,
    AttrAnnotation(
        "0 (halves) or 1 (interleaved)", {"enum": [0, 1]}, lambda v: (0, 1).index(conversions.integer(v))
    ),
]


@expander("RotaryPositionEmbedding")
@assumes(interleaved=lambda inputs, attrs: attrs["mode"], rotary_embedding_dim=0)
def expand_rotarypositionembedding(x: Tensor, cos: Tensor, sin: Tensor, *, mode: Mode = 0) -> Tensor:
    """x cos + t sin, broadcast to x.

    On the last axis, t is (-second half, first half) in mode 0, and (-x1, x0, -x3, x2...) in mode 1.
    """
    expect_multiple(x, -1, 2, "the last size of x must be even")
    expect_broadcastable(x.shape, cos=cos, sin=sin)
    # Nothing here says that cos and sin are at most 1.
    return without_overflow(lambda x: rotate(x, cos, sin, interleaved=mode == 1), x, headroom=2**14)
