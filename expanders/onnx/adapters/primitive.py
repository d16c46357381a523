"""Standard ops that are primitives of ours too. They are expanded where the target leaves them out."""

from functools import reduce
from typing import Callable, Optional

from expanders import primitives as p
from expanders.onnx.adapting import adapter
from expanders.onnx.spelling import SAME_MEANING
from expanders.ops import Tensor


def _as_primitive(name: str) -> Callable[..., Tensor]:
    primitive: Callable[..., Tensor] = getattr(p, name)

    def applied(*inputs: Optional[Tensor]) -> Tensor:
        operands = [each for each in inputs if each is not None]
        is_variadic = name in ("Maximum", "Minimum") and operands
        return reduce(primitive, operands) if is_variadic else primitive(*operands)

    return applied


for _ours, _theirs in SAME_MEANING.items():
    adapter(_theirs)(_as_primitive(_ours))
