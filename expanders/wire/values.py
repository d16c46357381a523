"""The JSON text of attrs, shapes and constants. Python writes the floats, since orjson's releases differ."""

from __future__ import annotations

import marshal
from collections.abc import Sequence
from functools import lru_cache
from math import isfinite
from typing import Any, Callable

import orjson

from expanders.ir.node import Attrs
from expanders.ir.sizes import Size
from expanders.support.errors import InvalidDefinition

_TAGS = {str: "str", int: "int", bool: "bool", Size: "int"}
_INTEGERS = frozenset({int, Size})

# The text of a size that is not a number.
SizeText = Callable[[Size], str]


def as_unknown(size: Size) -> str:
    return "-1"


def text(value: Any) -> str:
    return orjson.dumps(value).decode()


quoted = lru_cache(maxsize=256)(text)


def number(value: Any, size_text: SizeText) -> str:
    """A constant's value."""
    if type(value) is float:
        # 0.0 and -0.0 would be one key.
        return _digits(value) if value else repr(value)
    return (
        f"{size_text(value)}.0" if type(value) is Size else repr(value) if type(value) is int else text(value)
    )


_digits = lru_cache(maxsize=256)(repr)


def integers(values: Sequence[Any], size_text: SizeText) -> str:
    try:
        return text(values)
    except TypeError:
        return f"[{','.join([size_text(each) if type(each) is Size else str(each) for each in values])}]"


def tag_of(value: Any) -> str | None:
    """An attr's `data_type`, if the wire has one for this value."""
    if isinstance(value, (tuple, list)):
        types = set(map(type, value))
        return "listInt" if types <= _INTEGERS else "listStr" if types == {str} else None
    if type(value) is float:
        return "float" if isfinite(value) else None
    return _TAGS.get(type(value))


def opening(attrs: Attrs, size_text: SizeText) -> str:
    """An op's text as far as its first operand."""
    try:
        # Later versions of the format write equal values differently when they are shared.
        return _recurring_opening(marshal.dumps(attrs, 2))
    except (ValueError, InvalidDefinition):
        return _opening(attrs, size_text)


@lru_cache(maxsize=256)
def _recurring_opening(attrs: bytes) -> str:
    """As a key, marshal's form tells 1 from 1.0 and from True, and cannot hold a named size or an enum."""
    return _opening(marshal.loads(attrs), as_unknown)


def _opening(attrs: Attrs, size_text: SizeText) -> str:
    texts = [_attr(name, value, size_text) for name, value in attrs.items()]
    return f'{{"attr":[{",".join(texts)}],"impl_path":"","input_desc":[['


def _attr(name: str, value: Any, size_text: SizeText) -> str:
    tag = tag_of(value)
    if tag is None:
        raise InvalidDefinition(
            f"attr {name} must be a str, int, bool or finite float, or a list of int or str, got {value!r}"
        )
    if tag == "listInt":
        written = integers(value or (1,) if name == "shape" else value, size_text)
    else:
        written = size_text(value) if type(value) is Size else repr(value) if tag == "float" else text(value)
    return f'{{"name":{quoted(name)},"value":{written},"data_type":"{tag}"}}'
