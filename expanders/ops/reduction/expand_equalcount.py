from expanders.ir import dtypes
from expanders.ops import Numeric, OutputDType, Tensor, equal, expander, expect_shape
from expanders.ops.summing import sum_dtype


@expander("EqualCount", returns="n")
def expand_equalcount(x: Numeric, y: Numeric, *, stated: OutputDType = None) -> Tensor:
    """How many elements are equal, in x's dtype. Integers of 8 or 16 bits give int64."""
    expect_shape(x.shape, y=y)
    dtype = x.source.dtype
    if dtype in dtypes.FLOATS:
        dtype = stated if stated and stated in dtypes.FLOATS else dtype
    elif stated or dtypes.FINITE_RANGE[dtype][1] < 2**16:
        dtype = sum_dtype(dtype, stated)
    # Counted in integers: float32 stops counting at 2^24.
    return equal(x, y).astype("int32").sum(keep_dims=False).astype(dtype)
