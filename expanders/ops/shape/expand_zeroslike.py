from expanders.ops import AnyTensor, Tensor, expander


@expander("ZerosLike")
def expand_zeroslike(x: AnyTensor) -> Tensor:
    """Zeros shaped and typed as x."""
    return x.full_like(0)
