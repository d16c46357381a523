from typing import Optional

from expanders.ir import dtypes
from expanders.ops import Axes, DType, InvalidRequest, Numeric, Tensor, expander
from expanders.ops.stable import as_float


@expander("MeanExt", returns="y: dtype")
def expand_meanext(
    x: Numeric, *, dim: Axes = None, keepdim: bool = False, dtype: Optional[DType] = None
) -> Tensor:
    """The mean over dim, of type dtype if given."""
    if (dtype or x.dtype) not in dtypes.FLOATS:
        subject = "dtype" if dtype else (x, "data_type")
        raise InvalidRequest(f"a mean must be of float type, got {dtype or x.dtype}", subject)
    return as_float(x).mean(dim, keepdim)
