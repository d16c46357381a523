"""An op's inputs, attrs and outputs, read from its Python signature, and a request checked against them."""

import inspect
from collections.abc import Sequence
from typing import (
    Annotated,
    Any,
    Callable,
    Literal,
    NamedTuple,
    Optional,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from expanders.expansion.annotations import (
    ANY_ATTR,
    ANY_INPUT,
    FLOAT_INPUT,
    PLAIN_ATTRS,
    Alias,
    AttrAnnotation,
    Derived,
    FlatDefault,
    InputAnnotation,
    list_of,
    one_of,
)
from expanders.ir import dtypes
from expanders.ir.node import Attrs, TensorType
from expanders.ir.signature import REQUIRED
from expanders.ir.tensor import Tensor
from expanders.support.errors import Declined, InvalidDefinition, InvalidRequest, brief
from expanders.wire.attrs import as_switch, check_undeclared, synonyms
from expanders.wire.request import Request


class Input:
    def __init__(self, name: str, annotation: InputAnnotation, optional: bool, variadic: bool) -> None:
        self.name = name
        self.annotation = annotation
        self.optional = optional
        self.variadic = variadic


class Attr:
    def __init__(self, name: str, annotation: AttrAnnotation, default: Any, extras: Sequence[Any]) -> None:
        self.name = name
        self.annotation = annotation
        self.default = default
        self.flat_default = next((each.value for each in extras if isinstance(each, FlatDefault)), default)
        # Its names in a request's attrs.
        self.keys = [name.lower(), *[key for each in extras if isinstance(each, Alias) for key in each.names]]

    def values_in(self, given: Attrs) -> "list[Any]":
        """Its value under each of its names that is given. They must be one value."""
        values: list[Any] = []
        for key in self.keys:
            value = given.get(key)
            if value is None:
                continue
            if key is not self.keys[0] and self.annotation.schema.get("type") == "boolean":
                value = as_switch(value)
            values.append(self.converted(value))
            if values[0] != values[-1]:
                first = next(each for each in self.keys if given.get(each) is not None)
                raise InvalidRequest(f"{first} and {key} are one attr, so they must agree", self.name)
        return values

    def converted(self, value: Any) -> Any:
        try:
            return self.annotation.convert(value)
        except (TypeError, ValueError):
            raise InvalidRequest(
                f"{self.name} must be {self.annotation.description}, got {brief(value)}", self.name
            ) from None


class Output(NamedTuple):
    name: str
    # A dtype, or the name of the input or attr that gives it; empty for the usual rule.
    dtype_from: str


class OpSignature:
    """An op's bare `Tensor` is a float tensor. An adapter's is any, and so is an attr that it leaves open."""

    def __init__(
        self, op: str, construct: Callable[..., Any], returns: str, is_adapter: bool = False
    ) -> None:
        self.op, self._is_adapter = op, is_adapter
        self.takes_other_attrs = False
        self.inputs: list[Input] = []
        self.attrs: dict[str, Attr] = {}
        self.derived: dict[str, Derived] = {}
        hints = get_type_hints(construct, include_extras=True)
        self.parameters = inspect.signature(construct)
        for parameter in self.parameters.parameters.values():
            self._declare(parameter, hints.get(parameter.name))
        self.outputs = [
            Output(name.strip(), dtype_from.strip())
            for name, _, dtype_from in (output.partition(":") for output in returns.split(","))
        ]
        self.variadic = any(each.variadic for each in self.inputs)
        self.fewest_inputs = sum(not each.optional for each in self.inputs)
        self.positions = {each.name: position for position, each in enumerate(self.inputs)}
        self._taken_everywhere = dtypes.ALL.intersection(*[each.annotation.dtypes for each in self.inputs])
        # What `@assumes` says of attrs that the op does not have.
        self.assumed: Attrs = getattr(construct, "assumed", {})
        taken = {*self.assumed, *self.positions, *[key for attr in self.attrs.values() for key in attr.keys]}
        for attr in self.attrs.values():
            attr.keys += synonyms(attr.keys[0], taken)
            taken.update(attr.keys)
        self.attr_keys = frozenset(
            [key for attr in self.attrs.values() for key in attr.keys]
            + [key for derived in self.derived.values() for key in derived.attrs]
        )
        self.pins_dtypes = any(output.dtype_from for output in self.outputs)
        for output in self.outputs:
            if output.dtype_from and output.dtype_from not in {*dtypes.ALL, *self.positions, *self.attrs}:
                raise InvalidDefinition(
                    f"{op} returns {output.dtype_from!r}: not a dtype, an input or an attr"
                )

    def _declare(self, parameter: inspect.Parameter, hint: Any) -> None:
        name = parameter.name
        default = REQUIRED if parameter.default is parameter.empty else parameter.default
        if parameter.kind is parameter.VAR_KEYWORD:
            self.takes_other_attrs = True
            return
        if hint is None:
            is_input = parameter.kind is not parameter.KEYWORD_ONLY and default in (REQUIRED, None)
            hint = Tensor if is_input else float if default in (REQUIRED, None) else type(default)
            hint = Any if self._is_adapter and not is_input else hint
        annotation, *extras = _annotations_of(hint)
        if self._is_adapter:
            annotation = ANY_INPUT if annotation is FLOAT_INPUT else annotation or ANY_ATTR
        if (
            isinstance(annotation, InputAnnotation)
            and parameter.kind is not parameter.KEYWORD_ONLY
            and not self.attrs
        ):
            variadic = parameter.kind is parameter.VAR_POSITIONAL
            is_optional = default is not REQUIRED or (self._is_adapter and _allows_none(hint))
            self.inputs.append(Input(name, annotation, is_optional, variadic))
        elif isinstance(annotation, AttrAnnotation):
            self.attrs[name] = Attr(name, annotation, default, extras)
        elif isinstance(annotation, Derived):
            self.derived[name] = annotation
        else:
            raise InvalidDefinition(
                f"{self.op}.{name} must be a Tensor before the attrs, or an attr with a known annotation"
            )

    def input_at(self, position: int) -> Input:
        return self.inputs[min(position, len(self.inputs) - 1)]

    def output_name(self, position: int, count: int) -> str:
        return self.outputs[position].name if count == len(self.outputs) else f"output {position}"

    def check_inputs(self, inputs: Sequence[TensorType]) -> None:
        if len(inputs) < self.fewest_inputs or (len(inputs) > len(self.inputs) and not self.variadic):
            raise InvalidRequest(
                f"{self.op} takes {self._describe_inputs()}, got {len(inputs)}", ("input_desc",)
            )
        for position, tensor in enumerate(inputs):
            if tensor.dtype not in self._taken_everywhere:
                self.check_dtype(position, tensor.dtype, ("input_desc", position, "data_type"))
            if 0 in tensor.shape:
                raise Declined(
                    f"{self.input_at(position).name} must have elements, got shape {list(tensor.shape)}",
                    ("input_desc", position, "shape"),
                )

    def check_dtype(self, position: int, dtype: str, subject: object) -> None:
        declared = self.input_at(position)
        if dtype not in declared.annotation.dtypes:
            raise InvalidRequest(
                f"{declared.name} must be of {declared.annotation.description} type, got {dtype}", subject
            )

    def _describe_inputs(self) -> str:
        count = str(self.fewest_inputs)
        if self.variadic:
            count += " or more"
        elif self.fewest_inputs < len(self.inputs):
            count += f" to {len(self.inputs)}"
        names = ", ".join(each.name for each in self.inputs)
        return f"{count} input{'' if count == '1' else 's'}" + (f" ({names})" if names else "")

    def bind_attrs(self, request: Request, defaults: Attrs) -> Attrs:
        """Every attr's value: the request's, else the cell's in `defaults`, else the signature's."""
        attrs = {}
        given = request.attrs
        for name, attr in self.attrs.items():
            values = attr.values_in(given) if given else []
            if not values and defaults.get(name) is not None:
                values = [attr.converted(defaults[name])]
            if values and not (attr.annotation.envelope_only and request.flat):
                attrs[name] = values[0]
            elif attr.default is REQUIRED:
                raise InvalidRequest(f"attr {name} is required: {attr.annotation.description}", name)
            else:
                attrs[name] = attr.flat_default if request.flat else attr.default
        for name, derived in self.derived.items():
            attrs[name] = derived.derive(request)
        return attrs

    def check_other_attrs(self, request: Request, attrs: Attrs) -> None:
        """Declines a request whose other attrs could change the result. `attrs` are the op's own, bound."""
        if not self.attr_keys.issuperset(request.attrs):
            results = request.outputs or request.inputs
            dtype = results[0].dtype if results else "float32"
            check_undeclared(
                self.op,
                request.attrs,
                self.attr_keys,
                self.assumed,
                request.inputs,
                dtype,
                attrs,
                self.positions,
            )

    def subject_named(self, name: str, request: Request) -> object:
        """The part of the request that one of the op's parameters stands for."""
        if name in self.positions and self.positions[name] < len(request.inputs):
            return "input_desc", self.positions[name], "shape"
        if name in self.attrs:
            return "attr", next((key for key in self.attrs[name].keys if key in request.attrs), name)
        subject: Any = self.derived[name].subject if name in self.derived else None
        return subject and (subject if request.outputs else subject[:1])

    def output_dtypes(self, inputs: Sequence[TensorType], attrs: Attrs) -> "list[Optional[str]]":
        """The dtype that the declaration gives each output, where it gives one."""
        return [
            inputs[self.positions[source]].dtype
            if source in self.positions
            else attrs.get(source, source or None)
            for _, source in self.outputs
        ]


def _allows_none(hint: Any) -> bool:
    return type(None) in get_args(get_args(hint)[0] if get_origin(hint) is Annotated else hint)


def _annotations_of(hint: Any) -> "list[Any]":
    """What the hint says that the parameter takes, then what else it says of it."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        extras = [each for each in arguments[1:] if isinstance(each, (Alias, FlatDefault))]
        stated = [each for each in arguments[1:] if not isinstance(each, (Alias, FlatDefault))]
        return [*(stated[-1:] or _annotations_of(arguments[0])), *extras]
    if type(None) in arguments and origin not in (tuple, list):
        return _annotations_of(Union[tuple(each for each in arguments if each is not type(None))])
    if origin is Literal:
        return [one_of(arguments)]
    if origin in (tuple, list) and arguments and arguments[0] in (float, str):
        return [list_of(PLAIN_ATTRS[arguments[0]])]
    base = origin or hint
    return [FLOAT_INPUT if base is Tensor else PLAIN_ATTRS.get(tuple if base is list else base)]
