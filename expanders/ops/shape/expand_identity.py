from expanders.ops import AnyTensor, Tensor, expander


@expander("Identity")
def expand_identity(x: AnyTensor) -> Tensor:
    """x."""
    return x
