"""The annotations with which an op's signature says what it takes.

A bare `Tensor` is a float tensor. Attrs may also be annotated `bool`, `int`, `float` or `str`.
"""

from __future__ import annotations

from typing import Annotated, Any, Callable, Optional, Union

from expanders.ir import conversions, dtypes, formats, sizes
from expanders.ir.tensor import Tensor
from expanders.support.errors import InvalidRequest, brief
from expanders.wire.request import Request, is_cpu


class InputAnnotation:
    def __init__(self, description: str, dtypes: frozenset[str]) -> None:
        self.description = description
        self.dtypes = dtypes


class AttrAnnotation:
    """`convert` gives the value that the op sees, or raises TypeError or ValueError."""

    def __init__(
        self,
        description: str,
        schema: dict[str, Any],
        convert: Callable[[Any], Any],
        *,
        holds_axes: bool = False,
        envelope_only: bool = False,
    ) -> None:
        self.description = description
        self.schema = schema
        self.convert = convert
        self.holds_axes = holds_axes
        self.envelope_only = envelope_only


class Derived:
    """A parameter that is not an attr of its own name, but follows from the request.

    `attrs` are the format attrs that it reads, and `subject` is the part of the request that it stands for.
    """

    def __init__(
        self, derive: Callable[[Any], Any], attrs: tuple[str, ...] = (), subject: object = None
    ) -> None:
        self.derive = derive
        self.attrs = attrs
        self.subject = subject


class FlatDefault:
    """After an attr's annotation: its default in the flat form, which later MindSpore releases send."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Alias:
    """After an attr's annotation: other names for it, beside the usual ones that wire/attrs.py knows."""

    def __init__(self, *names: str) -> None:
        self.names = names


def any_case(words: tuple[str, ...]) -> dict[str, Any]:
    """A JSON Schema for one of these words in any letter case."""
    spell = "|".join("".join(f"[{c.upper()}{c.lower()}]" if c.isalpha() else c for c in w) for w in words)
    return {"type": "string", "pattern": f"^({spell})$"}


def _restricted(
    description: str, schema: dict[str, Any], convert: Callable[[Any], Any], holds: Callable[[Any], bool]
) -> AttrAnnotation:
    def checked(value: Any) -> Any:
        value = convert(value)
        if not holds(value):
            raise ValueError
        return value

    return AttrAnnotation(description, schema, checked)


def _number(description: str, holds: Callable[[float], bool], **bounds: Any) -> AttrAnnotation:
    return _restricted(description, {"type": "number", **bounds}, conversions.number, holds)


def _integers_schema(**bounds: int) -> dict[str, Any]:
    return {"type": ["integer", "array"], **bounds, "items": {"type": "integer", **bounds}}


def _integers_from(lowest: int) -> AttrAnnotation:
    return _restricted(
        f"a list of integers, each at least {lowest}",
        _integers_schema(minimum=lowest),
        conversions.integers,
        lambda values: not any(sizes.surely_less(each, lowest) for each in values),
    )


def one_of(values: tuple[Any, ...]) -> AttrAnnotation:
    """What `Literal` means."""
    description = " or ".join(map(str, values))
    return _restricted(
        description, {"enum": list(values)}, lambda value: value, lambda value: value in values
    )


def list_of(element: AttrAnnotation) -> AttrAnnotation:
    def convert(values: Any) -> tuple[Any, ...]:
        if not isinstance(values, (list, tuple)):
            raise TypeError
        return tuple(map(element.convert, values))

    return AttrAnnotation(
        f"a list, each {element.description}", {"type": "array", "items": element.schema}, convert
    )


def choice(codes: dict[str, int]) -> AttrAnnotation:
    """One of these words, or the code that later MindSpore releases send for it."""
    words: dict[object, str] = {
        **{code: word for word, code in codes.items()},
        **{word: word for word in codes},
    }

    def convert(value: Any) -> str:
        key = value.lower() if isinstance(value, str) else conversions.integer(value)
        if key not in words:
            raise ValueError
        return words[key]

    description = "one of " + ", ".join(f"{word} ({code})" for word, code in codes.items())
    return AttrAnnotation(
        description, {"anyOf": [any_case(tuple(codes)), {"enum": [*codes.values()]}]}, convert
    )


_FORMAT_ATTRS = ("format", "data_format")


def _channels_last(request: Request) -> bool:
    stated = [
        _format(name, request.attrs[name]) for name in _FORMAT_ATTRS if request.attrs.get(name) is not None
    ]
    return not formats.CHANNELS_LAST.isdisjoint([*stated, *[each.format for each in request.inputs[:1]]])


def _format(attr: str, value: Any) -> str:
    if isinstance(value, str) and formats.is_familiar(value):
        return formats.canonical(value)
    if type(value) in (int, float) and value in formats.CODES:
        return formats.CODES[value]
    codes = ", ".join(f"{name} ({code})" for code, name in formats.CODES.items())
    raise InvalidRequest(f"{attr} must be a format, such as {codes}, got {brief(value)}", ("attr", attr))


ANY_INPUT = InputAnnotation("any", dtypes.ALL)
ANY_ATTR = AttrAnnotation("any value", {}, lambda value: value)
FLOAT_INPUT = InputAnnotation("float", dtypes.FLOATS)
PLAIN_ATTRS: dict[Any, AttrAnnotation] = {
    bool: AttrAnnotation("true or false", {"type": "boolean"}, conversions.boolean),
    int: AttrAnnotation("an integer", {"type": "integer"}, conversions.integer),
    float: AttrAnnotation("a number", {"type": "number"}, conversions.number),
    str: AttrAnnotation("a string", {"type": "string"}, conversions.text),
    tuple: AttrAnnotation("a list of integers", _integers_schema(), conversions.integers),
}
_Ints = tuple[int, ...]

Numeric = Annotated[Tensor, InputAnnotation("float or integer", dtypes.REALS)]
NumericOrBool = Annotated[Tensor, InputAnnotation("float, integer or bool", dtypes.REALS | dtypes.BOOLS)]
Integral = Annotated[Tensor, InputAnnotation("integer", dtypes.INTEGERS)]
Logical = Annotated[Tensor, InputAnnotation("bool", dtypes.BOOLS)]
Complex = Annotated[Tensor, InputAnnotation("complex", dtypes.COMPLEXES)]
ComplexOrFloat = Annotated[Tensor, InputAnnotation("complex or float", dtypes.INEXACT)]
AnyTensor = Annotated[Tensor, ANY_INPUT]

Axis = Annotated[
    int,
    AttrAnnotation(
        "one axis",
        {**_integers_schema(), "minItems": 1, "maxItems": 1},
        conversions.one_integer,
        holds_axes=True,
    ),
]
# The op sees an empty list as None: every axis.
Axes = Annotated[
    Union[int, _Ints, None],
    AttrAnnotation(
        "an axis or a list of axes",
        _integers_schema(),
        lambda v: conversions.integers(v) or None,
        holds_axes=True,
    ),
]
NewAxes = Annotated[
    _Ints,
    AttrAnnotation("an axis or a list of axes", _integers_schema(), conversions.integers, holds_axes=True),
]
Ints = Annotated[_Ints, PLAIN_ATTRS[tuple]]
Sizes = Annotated[_Ints, _integers_from(0)]
Steps = Annotated[_Ints, _integers_from(1)]
Count = Annotated[
    int,
    _restricted(
        "an integer, at least 0", {"type": "integer", "minimum": 0}, conversions.integer, lambda v: v >= 0
    ),
]
Positive = Annotated[
    int,
    _restricted(
        "an integer, at least 1", {"type": "integer", "minimum": 1}, conversions.integer, lambda v: v >= 1
    ),
]
NonNegative = Annotated[float, _number("a number, at least 0", lambda v: v >= 0, minimum=0)]
NonZero = Annotated[float, _number("a number other than 0", lambda v: v != 0, **{"not": {"const": 0}})]
Fraction = Annotated[float, _number("a number in [0, 1]", lambda v: 0 <= v <= 1, minimum=0, maximum=1)]
Probability = Annotated[
    float, _number("a number in (0, 1]", lambda v: 0 < v <= 1, exclusiveMinimum=0, maximum=1)
]
DType = Annotated[
    str, AttrAnnotation("a dtype", any_case(tuple(dtypes.ABBREVIATION)), conversions.dtype_name)
]
# Turns an output off, which only the envelope form can do: a flat request expects them all.
OutputSwitch = Annotated[
    bool, AttrAnnotation("true or false", {"type": "boolean"}, conversions.boolean, envelope_only=True)
]

ChannelsLast = Annotated[bool, Derived(_channels_last, _FORMAT_ATTRS)]
OnCpu = Annotated[bool, Derived(lambda request: is_cpu(request.process))]
OutputShape = Annotated[
    Optional[_Ints],
    Derived(
        lambda request: request.outputs[0].shape if request.outputs else None, (), ("output_desc", 0, "shape")
    ),
]
OutputDType = Annotated[
    Optional[str],
    Derived(
        lambda request: request.outputs[0].dtype if request.outputs else None,
        (),
        ("output_desc", 0, "data_type"),
    ),
]
