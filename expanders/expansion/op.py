"""Op: a fused op's formula and settings, as the pipeline sees it."""

from __future__ import annotations

import enum
import sys
from functools import cached_property, reduce
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, Callable

from expanders.expansion.nesting import call_within
from expanders.expansion.signature import OpSignature
from expanders.ir.node import Attrs
from expanders.support import log
from expanders.support.errors import InvalidDefinition


class MixedPrecisionType(enum.Enum):
    """The float type in which an op computes. NOTSET is float32, or float64 where a tensor is."""

    NOTSET = None
    FP16 = "float16"
    FP32 = "float32"


class InvalidCellAttr(InvalidDefinition, TypeError):
    """A value that is a mistake to give a cell as an attr."""


class Op:
    """Its formula over tensors is the function that it was made from, or a subclass's `construct`."""

    _decorated: Callable[..., Any] | None = None

    # The outputs' names. `name: source` takes the dtype from a named dtype, input or attr.
    returns = "y"
    # Makes every write an InplaceAssign, even one whose value is an output.
    chains_writes = False

    def __init__(self, name: str | None = None) -> None:
        self.name = name or type(self).__name__
        self.attrs: Attrs = {}
        self.forced_dtype: str | None = None

    def __str__(self) -> str:
        return f"Cell {self.name}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def construct(self, *inputs: Any, **attrs: Any) -> Any:
        """The op's results on tensors, within another op."""
        if self._decorated is None:
            raise NotImplementedError(f"{self} has no construct: define it in a subclass, or use @expander")
        return call_within(self.signature, self._decorated, inputs, attrs)

    def add_attr(self, name: str, value: Any) -> None:
        """Sets an attr, which stands wherever a request or a caller leaves it out."""
        if isinstance(value, ModuleType):
            raise InvalidCellAttr(f"{self} cannot take the Python module {value.__name__} as attr {name}")
        if _is_attr_value(value):
            self.attrs[name] = value
        else:
            log.write(log.DEBUG, f"{self} skips attr {name}: a {type(value).__name__} cannot be an attr")

    def del_attr(self, name: str) -> None:
        self.attrs.pop(name, None)

    def get_attr_dict(self) -> Attrs:
        return dict(self.attrs)

    def set_mixed_precision_type(self, precision: MixedPrecisionType) -> None:
        self.forced_dtype = MixedPrecisionType(precision).value

    def get_mixed_precision_type(self) -> MixedPrecisionType:
        return MixedPrecisionType(self.forced_dtype)

    @cached_property
    def signature(self) -> OpSignature:
        return OpSignature(self.name, formula_of(self), self.returns)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "signature"}
        if isinstance(state.get("_decorated"), FunctionType):
            state["_decorated"] = _FunctionReference(state["_decorated"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # copy.copy hands the state over without pickling it.
        if isinstance(state.get("_decorated"), _FunctionReference):
            vars(self)["_decorated"] = state["_decorated"].function


def formula_of(op: Op) -> Callable[..., Any]:
    """The op's own steps, on arguments that are already bound. A subclass could hide a member."""
    return op._decorated or op.construct


class _FunctionReference:
    """Pickles a decorated function, whose own name now means its cell."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        module, name = self.function.__module__, self.function.__qualname__
        if "<" in name:
            raise InvalidDefinition(f"a cell made from the local function {name} cannot be pickled")
        return _find_function, (module, name)


def _find_function(module: str, name: str) -> Any:
    found: Any = reduce(getattr, name.split("."), sys.modules.get(module) or import_module(module))
    return formula_of(found) if isinstance(found, Op) else found


def _is_attr_value(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_attr_value, value))
    return value is None or isinstance(value, (bool, int, float, str))
