"""Constant folding: each foldable primitive in terms of the scalar functions."""

from typing import Any, Callable, Optional

from expanders.ir.scalars import prim_to_function


def _scalar(name: str, *arguments: Any) -> Any:
    function = prim_to_function(name)
    assert function is not None, name
    return function(*arguments)


_DIRECT = {
    "Add": "scalar_add",
    "Sub": "scalar_sub",
    "Mul": "scalar_mul",
    "RealDiv": "scalar_div",
    "FloorDiv": "scalar_floordiv",
    "FloorMod": "scalar_mod",
    "Neg": "scalar_usub",
    "Floor": "scalar_floor",
    "Exp": "scalar_exp",
    "Log": "scalar_log",
    "Sin": "scalar_sin",
    "Cos": "scalar_cos",
    "Equal": "scalar_eq",
    "NotEqual": "scalar_ne",
    "Less": "scalar_lt",
    "LessEqual": "scalar_le",
    "Greater": "scalar_gt",
    "GreaterEqual": "scalar_ge",
    "LogicalAnd": "bool_and",
    "LogicalOr": "bool_or",
    "LogicalNot": "bool_not",
}
_COMPOSED: "dict[str, Callable[..., Any]]" = {
    # A float base overflows at once, where an integer one would grow without bound.
    "Pow": lambda x, y: _scalar("scalar_pow", float(x), y),
    "Sqrt": lambda x: _scalar("scalar_pow", x, 0.5),
    "Rsqrt": lambda x: _scalar("scalar_pow", x, -0.5),
    "Reciprocal": lambda x: _scalar("scalar_div", 1, x),
    "Abs": lambda x: _scalar("scalar_usub" if _scalar("scalar_lt", x, 0) else "scalar_uadd", x),
    "Maximum": lambda x, y: x if _scalar("scalar_ge", x, y) else y,
    "Minimum": lambda x, y: x if _scalar("scalar_le", x, y) else y,
}


def fold(name: str, values: "list[Any]") -> Optional[Any]:
    """The primitive's value on these numbers; None leaves it to run time."""
    try:
        if name in _DIRECT:
            return _scalar(_DIRECT[name], *values)
        return _COMPOSED[name](*values) if name in _COMPOSED else None
    except (ArithmeticError, ValueError):
        return None


def convert(value: Any, to_integer: bool) -> Any:
    """The value of a Cast."""
    return _scalar("scalar_trunc", value) if to_integer else value
