"""The annotations with which an op's signature says what it takes.

A bare `Tensor` is a float tensor. Attrs may also be annotated `bool`, `int`, `float` or `str`.
"""

from typing import Annotated, Any, Callable, NamedTuple, Optional, Union

from expanders.ir import conversions, dtypes, formats
from expanders.ir.tensor import Tensor
from expanders.wire.request import Request, is_cpu


class InputKind(NamedTuple):
    description: str
    dtypes: "frozenset[str]"


class AttrKind:
    """`convert` gives the value that the op sees, or raises TypeError or ValueError."""

    def __init__(
        self,
        description: str,
        schema: "dict[str, Any]",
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


class DerivedKind(NamedTuple):
    """A parameter that is not an attr of its own name, but follows from the request."""

    derive: Callable[[Request], Any]
    # The string attrs that it reads.
    attrs: "tuple[str, ...]" = ()


def any_case(words: "tuple[str, ...]") -> "dict[str, Any]":
    """A JSON Schema for one of these words in any letter case."""
    spell = "|".join("".join(f"[{c.upper()}{c.lower()}]" if c.isalpha() else c for c in w) for w in words)
    return {"type": "string", "pattern": f"^({spell})$"}


def _restricted(
    description: str, schema: "dict[str, Any]", convert: Callable[[Any], Any], holds: Callable[[Any], bool]
) -> AttrKind:
    def checked(value: Any) -> Any:
        value = convert(value)
        if not holds(value):
            raise ValueError
        return value

    return AttrKind(description, schema, checked)


def _number(description: str, holds: Callable[[float], bool], **bounds: Any) -> AttrKind:
    return _restricted(description, {"type": "number", **bounds}, conversions.number, holds)


def _integers_schema(**bounds: int) -> "dict[str, Any]":
    return {"type": ["integer", "array"], **bounds, "items": {"type": "integer", **bounds}}


def _integers_from(lowest: int) -> AttrKind:
    return _restricted(
        f"a list of integers, each at least {lowest}",
        _integers_schema(minimum=lowest),
        conversions.integers,
        lambda values: min(values, default=lowest) >= lowest,
    )


def choice(codes: "dict[str, int]") -> AttrKind:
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
    return AttrKind(description, {"anyOf": [any_case(tuple(codes)), {"enum": [*codes.values()]}]}, convert)


def _channels_last(request: Request) -> bool:
    stated = (request.attrs.get("format"), request.attrs.get("data_format"), request.inputs[0].format)
    return any(isinstance(name, str) and formats.canonical(name) in formats.CHANNELS_LAST for name in stated)


FLOAT_INPUT = InputKind("float", dtypes.FLOATS)
PLAIN_ATTRS: "dict[Any, AttrKind]" = {
    bool: AttrKind("true or false", {"type": "boolean"}, conversions.boolean),
    int: AttrKind("an integer", {"type": "integer"}, conversions.integer),
    float: AttrKind("a number", {"type": "number"}, conversions.number),
    str: AttrKind("a string", {"type": "string"}, conversions.text),
    tuple: AttrKind("a list of integers", _integers_schema(), conversions.integers),
}
_Ints = tuple[int, ...]

Numeric = Annotated[Tensor, InputKind("float or integer", dtypes.REALS)]
NumericOrBool = Annotated[Tensor, InputKind("float, integer or bool", dtypes.REALS | dtypes.BOOLS)]
Integral = Annotated[Tensor, InputKind("integer", dtypes.INTEGERS)]
Logical = Annotated[Tensor, InputKind("bool", dtypes.BOOLS)]
Complex = Annotated[Tensor, InputKind("complex", dtypes.COMPLEXES)]
ComplexOrFloat = Annotated[Tensor, InputKind("complex or float", dtypes.INEXACT)]
AnyTensor = Annotated[Tensor, InputKind("any", dtypes.ALL)]

Axis = Annotated[
    int,
    AttrKind(
        "one axis",
        {**_integers_schema(), "minItems": 1, "maxItems": 1},
        conversions.one_integer,
        holds_axes=True,
    ),
]
# The op sees an empty list as None: every axis.
Axes = Annotated[
    Union[int, _Ints, None],
    AttrKind(
        "an axis or a list of axes",
        _integers_schema(),
        lambda v: conversions.integers(v) or None,
        holds_axes=True,
    ),
]
NewAxes = Annotated[
    _Ints, AttrKind("an axis or a list of axes", _integers_schema(), conversions.integers, holds_axes=True)
]
Ints = Annotated[_Ints, PLAIN_ATTRS[tuple]]
Sizes = Annotated[_Ints, _integers_from(0)]
Steps = Annotated[_Ints, _integers_from(1)]
Count = Annotated[
    int,
    _restricted("an integer, at least 0", {"type": "integer", "minimum": 0}, conversions.integer, (0).__le__),
]
NonNegative = Annotated[float, _number("a number, at least 0", lambda v: v >= 0, minimum=0)]
NonZero = Annotated[float, _number("a number other than 0", lambda v: v != 0, **{"not": {"const": 0}})]
Fraction = Annotated[float, _number("a number in [0, 1]", lambda v: 0 <= v <= 1, minimum=0, maximum=1)]
Probability = Annotated[
    float, _number("a number in (0, 1]", lambda v: 0 < v <= 1, exclusiveMinimum=0, maximum=1)
]
DType = Annotated[str, AttrKind("a dtype", any_case(tuple(dtypes.ABBREVIATION)), conversions.dtype_name)]
# Turns an output off, which only the envelope form can do: a flat request expects them all.
OutputSwitch = Annotated[
    bool, AttrKind("true or false", {"type": "boolean"}, conversions.boolean, envelope_only=True)
]

ChannelsLast = Annotated[bool, DerivedKind(_channels_last, ("format", "data_format"))]
OnCpu = Annotated[bool, DerivedKind(lambda request: is_cpu(request.process))]
OutputShape = Annotated[
    Optional[_Ints], DerivedKind(lambda request: request.outputs[0].shape if request.outputs else None)
]
