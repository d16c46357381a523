"""Standard ops that are primitives of ours too. They are expanded only where `without` names them."""

from functools import reduce
from typing import Callable

from expanders import primitives as p
from expanders.onnx.adapting import adapter
from expanders.onnx.spelling import SAME_MEANING
from expanders.ops import Tensor


def _as_primitive(name: str) -> Callable[..., Tensor]:
    primitive = getattr(p, name)
    if name in ("Maximum", "Minimum"):
        return lambda *xs: reduce(primitive, xs)
    return lambda *xs: primitive(*xs)


for _ours, _theirs in SAME_MEANING.items():
    adapter(_theirs)(_as_primitive(_ours))
