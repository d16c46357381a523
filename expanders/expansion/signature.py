"""An op's inputs, attrs and outputs, read from its Python signature, and a request checked against them."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any, Callable, NamedTuple, Optional, Union, get_args, get_origin, get_type_hints

from expanders.expansion.annotations import FLOAT_INPUT, PLAIN_ATTRS, AttrKind, DerivedKind, InputKind
from expanders.ir import dtypes
from expanders.ir.node import Attrs, TensorType
from expanders.ir.signature import REQUIRED
from expanders.ir.tensor import Tensor
from expanders.support.errors import Declined, InvalidDefinition, InvalidRequest, brief
from expanders.wire.request import Request


class Input(NamedTuple):
    name: str
    kind: InputKind
    optional: bool
    variadic: bool


class Attr(NamedTuple):
    name: str
    kind: AttrKind
    default: Any


class Output(NamedTuple):
    name: str
    # A dtype, or the name of the input or attr that gives it; empty for the usual rule.
    dtype_from: str


class OpSignature:
    def __init__(self, op: str, construct: Callable[..., Any], returns: str) -> None:
        self.op = op
        self.inputs: list[Input] = []
        self.attrs: dict[str, Attr] = {}
        self.derived: dict[str, DerivedKind] = {}
        hints = get_type_hints(construct, include_extras=True)
        for parameter in inspect.signature(construct).parameters.values():
            self._declare(parameter, hints.get(parameter.name))
        self.outputs = [
            Output(name.strip(), dtype_from.strip())
            for name, _, dtype_from in (output.partition(":") for output in returns.split(","))
        ]
        self.variadic = any(each.variadic for each in self.inputs)
        self.fewest_inputs = sum(not each.optional for each in self.inputs)
        self.positions = {each.name: position for position, each in enumerate(self.inputs)}
        self.attr_keys = frozenset(name.lower() for name in self.attrs)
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
            return
        if hint is None:
            is_input = parameter.kind is not parameter.KEYWORD_ONLY and default in (REQUIRED, None)
            hint = Tensor if is_input else float if default in (REQUIRED, None) else type(default)
        kind = _kind_of(hint)
        if isinstance(kind, InputKind) and parameter.kind is not parameter.KEYWORD_ONLY and not self.attrs:
            variadic = parameter.kind is parameter.VAR_POSITIONAL
            self.inputs.append(Input(name, kind, default is not REQUIRED, variadic))
        elif isinstance(kind, AttrKind):
            self.attrs[name] = Attr(name, kind, default)
        elif isinstance(kind, DerivedKind):
            self.derived[name] = kind
        else:
            raise InvalidDefinition(
                f"{self.op}.{name} must be a Tensor before the attrs, or an attr of a known kind"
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
        for position, (shape, dtype, _, _) in enumerate(inputs):
            name, kind, _, _ = self.input_at(position)
            if dtype not in kind.dtypes:
                raise InvalidRequest(
                    f"{name} must be of {kind.description} type, got {dtype}",
                    ("input_desc", position, "data_type"),
                )
            if 0 in shape:
                raise Declined(
                    f"{name} must have elements, got shape {list(shape)}", ("input_desc", position, "shape")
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
        for name, kind, default in self.attrs.values():
            value = given.get(name.lower())
            if value is None:
                value = defaults.get(name)
            if value is None or (kind.envelope_only and request.flat):
                if default is REQUIRED:
                    raise InvalidRequest(f"attr {name} is required: {kind.description}", ("attr", name))
                attrs[name] = default
                continue
            try:
                attrs[name] = kind.convert(value)
            except (TypeError, ValueError):
                raise InvalidRequest(
                    f"{name} must be {kind.description}, got {brief(value)}", ("attr", name)
                ) from None
        for name, derived in self.derived.items():
            attrs[name] = derived.derive(request)
        return attrs

    def output_dtypes(self, inputs: Sequence[TensorType], attrs: Attrs) -> "list[Optional[str]]":
        """The dtype that the declaration gives each output, where it gives one."""
        return [
            inputs[self.positions[source]].dtype
            if source in self.positions
            else attrs.get(source, source or None)
            for _, source in self.outputs
        ]


def _kind_of(hint: Any) -> object:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return arguments[-1]
    if type(None) in arguments and origin not in (tuple, list):
        return _kind_of(Union[tuple(each for each in arguments if each is not type(None))])
    base = origin or hint
    return FLOAT_INPUT if base is Tensor else PLAIN_ATTRS.get(tuple if base is list else base)
