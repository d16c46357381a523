from expanders.ops import Numeric, Tensor, equal, expander, expect_shape


@expander("EqualCount", returns="n: x")
def expand_equalcount(x: Numeric, y: Numeric) -> Tensor:
    """How many elements are equal, in x's dtype."""
    expect_shape(x.shape, y=y)
    # Counted in integers: float32 stops counting at 2^24.
    return equal(x, y).astype("int32").sum(keep_dims=False)
