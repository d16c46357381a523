from expanders.ops import Tensor, assumes, expander, expm1, where


@expander("EluExt")
@assumes(input_scale=1)
def expand_eluext(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    """x where x > 0, else alpha (e^x - 1)."""
    return where(x > 0, x, alpha * expm1(x))
