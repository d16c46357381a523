"""The type in which bools and integers are summed."""

from typing import Optional

from expanders.ir import dtypes
from expanders.ir.tensor import Tensor


def sum_dtype(dtype: str, stated: Optional[str]) -> str:
    """The integer type that the request states for the sum, or else one of 64 bits."""
    if stated and stated in (dtypes.SIGNED if dtype in dtypes.SIGNED else dtypes.INTEGERS):
        return stated
    return dtype if dtype == "uint64" else "int64"


def summable(x: Tensor, stated: Optional[str]) -> Tensor:
    return x if x.dtype in dtypes.FLOATS else x.astype(sum_dtype(x.dtype, stated))
