from typing import Optional

from expanders.ir import dtypes
from expanders.ops import Axes, DType, NumericOrBool, Tensor, expander


@expander("SumExt", returns="y: dtype")
def expand_sumext(
    x: NumericOrBool, *, dim: Axes = None, keepdim: bool = False, dtype: Optional[DType] = None
) -> Tensor:
    """The sum over dim, of type dtype if given."""
    if dtype in dtypes.FLOATS:
        x = x.floating()
    elif dtype is not None:
        x = x.astype(dtype)
    return x.sum(dim, keepdim)
