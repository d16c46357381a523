from expanders.ops import Numeric, Tensor, expander


@expander("Addcmul")
def expand_addcmul(x: Numeric, a: Numeric, b: Numeric, value: Numeric) -> Tensor:
    """x + value a b."""
    return x + value * a * b
