"""Adapters: functions from an ONNX node's inputs and attrs onto our ops."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Callable, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from expanders.ir.tensor import Tensor
from expanders.onnx.protos import STANDARD, OpId, domain_of
from expanders.support.errors import Declined, InvalidDefinition, brief

Function = TypeVar("Function", bound=Callable[..., Any])


class Adapter(NamedTuple):
    """The function's signature is the one statement of what it honours. A node that has more is declined."""

    function: Callable[..., Any]
    dtypes: Sequence[str]

    def parameters(self, *kinds: Any) -> list[inspect.Parameter]:
        return [each for each in inspect.signature(self.function).parameters.values() if each.kind in kinds]

    @property
    def inputs(self) -> list[inspect.Parameter]:
        return self.parameters(inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)

    @property
    def attrs(self) -> dict[str, inspect.Parameter]:
        return {each.name: each for each in self.parameters(inspect.Parameter.KEYWORD_ONLY)}

    def __call__(self, inputs: Sequence[Tensor | None], attrs: Mapping[str, Any]) -> list[Tensor | None]:
        hints = get_type_hints(self.function)
        self._check_attrs(attrs, hints)
        results = self.function(*self._arguments(inputs, hints), **attrs)
        results = list(results) if isinstance(results, (tuple, list)) else [results]
        if not all(each is None or isinstance(each, Tensor) for each in results):
            raise InvalidDefinition(
                f"the adapter {self.function.__name__} must return a tensor or a tuple of them"
            )
        return results

    def _arguments(self, inputs: Sequence[Tensor | None], hints: dict[str, Any]) -> list[Tensor | None]:
        declared = self.inputs
        arguments = [*inputs, *[None] * (len(declared) - len(inputs))]
        for parameter, argument in zip(declared, arguments):
            is_optional = parameter.default is None or type(None) in get_args(hints.get(parameter.name))
            if argument is None and not is_optional:
                raise Declined(f"the input {parameter.name} is missing")
        if self.parameters(inspect.Parameter.VAR_POSITIONAL):
            return arguments
        for position in range(len(declared), len(arguments)):
            if arguments[position] is not None:
                raise Declined(f"input {position} is not supported")
        return arguments[: len(declared)]

    def _check_attrs(self, attrs: Mapping[str, Any], hints: dict[str, Any]) -> None:
        declared = self.attrs
        for name, value in attrs.items():
            if name not in declared and not self.parameters(inspect.Parameter.VAR_KEYWORD):
                raise Declined(f"the attr {brief(name)} is not supported")
            if not _fits(value, hints.get(name, Any)):
                raise Declined(f"{name}={brief(value)} is not supported")
        for name, parameter in declared.items():
            if parameter.default is parameter.empty and name not in attrs:
                raise Declined(f"the attr {name} is missing")


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return value in arguments
    if origin is Union:
        return any(_fits(value, each) for each in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and all(_fits(each, arguments[0]) for each in value)
    if hint is float:
        return isinstance(value, (int, float))
    return isinstance(value, hint) if hint in (int, str, type(None)) else True


ADAPTERS: dict[OpId, Adapter] = {}


def adapter(
    op_type: str, domain: str = STANDARD, *, dtypes: Sequence[str] = ()
) -> Callable[[Function], Function]:
    """Declares how to expand an op. Its inputs are the function's arguments, and its attrs the keywords.

    A float result is rounded to the dtype of the first float input, unless `dtypes` has an entry for it: a
    dtype, or the name of the input or the attr that gives it.
    """
    if not isinstance(op_type, str):
        raise InvalidDefinition(
            '@adapter takes the op\'s name and domain, as in @adapter("Cube", "my.domain")'
        )

    def declare(function: Function) -> Function:
        ADAPTERS[domain_of(domain), op_type] = Adapter(function, dtypes)
        return function

    return declare
