from typing import Optional

from expanders.ops import AnyTensor, DType, Tensor, expander


@expander("ZerosLikeExt", returns="y: dtype")
def expand_zeroslikeext(x: AnyTensor, *, dtype: Optional[DType] = None) -> Tensor:
    """Zeros shaped as x, of type dtype if given."""
    return x.full_like(0, dtype)
