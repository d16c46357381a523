from typing import Optional

from expanders.ir import dtypes
from expanders.ops import Axes, DType, NumericOrBool, OutputDType, Tensor, expander
from expanders.ops.summing import summable


@expander("SumExt", returns="y: dtype")
def expand_sumext(
    x: NumericOrBool,
    *,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: Optional[DType] = None,
    stated: OutputDType = None,
) -> Tensor:
    """The sum over dim, of type dtype if given. Otherwise bools and integers give int64."""
    if dtype is None:
        return summable(x, stated).sum(dim, keepdim)
    return (x.floating() if dtype in dtypes.FLOATS else x.astype(dtype)).sum(dim, keepdim)
