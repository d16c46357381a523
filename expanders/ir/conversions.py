"""Normal forms of attr values. Each function raises TypeError or ValueError for a value it refuses."""

from __future__ import annotations

import math
from typing import Any, Union, cast

from expanders.ir import dtypes
from expanders.ir.sizes import Size

_INT64_LIMIT = 2**63
_ONLY_INT = frozenset({int})


def boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError
    return value


def number(value: Any) -> Union[int, float]:
    if isinstance(value, float) and math.isfinite(value):
        return value
    if type(value) is Size:
        return cast(int, value)
    if isinstance(value, int) and not isinstance(value, bool) and -_INT64_LIMIT <= value < _INT64_LIMIT:
        return value
    raise TypeError


def integer(value: Any) -> int:
    """JSON has one kind of number, so 2.0 is an integer too."""
    if type(value) is int and -_INT64_LIMIT <= value < _INT64_LIMIT:
        return value
    if type(value) is Size:
        return cast(int, value)
    if number(value) % 1 or not -_INT64_LIMIT <= value < _INT64_LIMIT:
        raise ValueError
    return int(value)


def integers(value: Any) -> tuple[int, ...]:
    """A list of integers, or one that stands for a list of one."""
    if type(value) is tuple and _ONLY_INT.issuperset(map(type, value)):
        return value
    return tuple(map(integer, value)) if isinstance(value, (list, tuple, range)) else (integer(value),)


def one_integer(value: Any) -> int:
    """An integer, or a list of one."""
    (only,) = integers(value)
    return only


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def dtype_name(value: Any) -> str:
    name = str.lower(value)
    if name not in dtypes.ALL:
        raise ValueError
    return name
