from expanders.ops import AnyTensor, Tensor, expander


@expander("OnesLike")
def expand_oneslike(x: AnyTensor) -> Tensor:
    """Ones shaped and typed as x."""
    return x.full_like(1)
