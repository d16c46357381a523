"""The scalar primitives: their function types, and their values in plain Python."""

from __future__ import annotations

import math
import operator
from typing import Any, Callable, Optional


class Number:
    """The type of a scalar primitive's arguments and result."""

    def __repr__(self) -> str:
        return "Number"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number)

    def __hash__(self) -> int:
        return hash(Number)


class Function:
    """A scalar primitive's type. Calling it evaluates the primitive."""

    def __init__(self, arity: int, evaluate: Callable[..., Any]) -> None:
        self.args = (Number(),) * arity
        self.result = Number()
        self._evaluate = evaluate

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != len(self.args):
            raise TypeError(f"{self} takes {len(self.args)} argument(s), got {len(arguments)}")
        return self._evaluate(*arguments)

    def __repr__(self) -> str:
        return f"({', '.join(map(repr, self.args))}) -> {self.result}"


def _power(base: Any, exponent: Any) -> Any:
    # math.pow raises where ** would quietly give a complex number.
    exact = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return base**exponent if exact else math.pow(base, exponent)


_UNARY: dict[str, Callable[..., Any]] = {
    "bool_not": operator.not_,
    "typeof": type,
    "scalar_cos": math.cos,
    "scalar_exp": math.exp,
    "scalar_floor": math.floor,
    "scalar_log": math.log,
    "scalar_sin": math.sin,
    "scalar_tan": math.tan,
    "scalar_trunc": math.trunc,
    "scalar_uadd": operator.pos,
    "scalar_usub": operator.neg,
}
_BINARY: dict[str, Callable[..., Any]] = {
    "bool_and": lambda a, b: bool(a and b),
    "bool_eq": lambda a, b: bool(a) == bool(b),
    "bool_or": lambda a, b: bool(a or b),
    "scalar_add": operator.add,
    "scalar_sub": operator.sub,
    "scalar_mul": operator.mul,
    "scalar_div": operator.truediv,
    "scalar_floordiv": operator.floordiv,
    "scalar_mod": operator.mod,
    "scalar_pow": _power,
    "scalar_eq": operator.eq,
    "scalar_ne": operator.ne,
    "scalar_lt": operator.lt,
    "scalar_le": operator.le,
    "scalar_gt": operator.gt,
    "scalar_ge": operator.ge,
}
_FUNCTIONS = {
    name: Function(arity, evaluate)
    for arity, table in ((1, _UNARY), (2, _BINARY))
    for name, evaluate in table.items()
}


def prim_to_function(primitive: object) -> Optional[Function]:
    """The function type of a scalar primitive, given as a Primitive or by name; None for any other."""
    name = getattr(primitive, "name", primitive)
    return _FUNCTIONS.get(name) if isinstance(name, str) else None
