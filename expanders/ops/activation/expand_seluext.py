from expanders.ops import Tensor, assumes, expander, expm1, where

_SCALE = 1.0507009873554805
_ALPHA = 1.6732632423543772


@expander("SeLUExt")
@assumes(alpha=1.6732632423543772, gamma=1.0507009873554805, scale=1.0507009873554805)
def expand_seluext(x: Tensor) -> Tensor:
    """1.0507009873554805 EluExt(x, alpha=1.6732632423543772)."""
    return where(x > 0, _SCALE * x, _SCALE * _ALPHA * expm1(x))
