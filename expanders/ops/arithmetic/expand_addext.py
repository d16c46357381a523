from expanders.ops import Numeric, Tensor, expander


@expander("AddExt", returns="z")
def expand_addext(x: Numeric, y: Numeric, *, alpha: float = 1) -> Tensor:
    """x + alpha y."""
    return x + alpha * y
