from expanders.ops import Numeric, Tensor, expander


@expander("SubExt", returns="z")
def expand_subext(x: Numeric, y: Numeric, *, alpha: float = 1) -> Tensor:
    """x - alpha y."""
    return x - alpha * y
