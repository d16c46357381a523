"""Cell: an expander, and the decorator that makes one from a function."""

from __future__ import annotations

import enum
import sys
from functools import cached_property, reduce
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, Callable

from expanders.expansion import catalogue
from expanders.expansion.signature import OpSignature
from expanders.ir.node import Attrs
from expanders.ir.tensor import Tensor
from expanders.support import log
from expanders.support.errors import InvalidDefinition


class MixedPrecisionType(enum.Enum):
    """The float type in which an op computes. NOTSET is float32, or float64 where a tensor is."""

    NOTSET = None
    FP16 = "float16"
    FP32 = "float32"


class InvalidCellAttr(InvalidDefinition, TypeError):
    """A value that is a mistake to give a cell as an attr."""


class Cell:
    """An op. `construct` is its formula over tensors; calling the cell with kernel info gives a graph."""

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
        raise NotImplementedError(f"{self} has no construct: define it in a subclass, or use @expander")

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
        return OpSignature(self.name, self.construct, self.returns)

    def __call__(self, *arguments: Any, **attrs: Any) -> Any:
        """On kernel info: the op's graph. On tensors: `construct`, with the cell's attrs and precision."""
        if not arguments or not isinstance(arguments[0], Tensor):
            return import_module("expanders.expansion.dispatch").expand_with(self, *arguments, **attrs)
        attrs = {**{name: self.attrs[name] for name in self.signature.attrs if name in self.attrs}, **attrs}
        outer, inner = arguments[0].trace.float_dtype, self.forced_dtype
        if inner is None:
            return self.construct(*arguments, **attrs)
        return _recast(self.construct(*_recast(arguments, outer, inner), **attrs), inner, outer)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "signature"}
        if isinstance(state.get("construct"), FunctionType):
            state["construct"] = _ConstructReference(state["construct"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # copy.copy hands the state over without pickling it.
        if isinstance(state.get("construct"), _ConstructReference):
            vars(self)["construct"] = state["construct"].function


class _ConstructReference:
    """Pickles a decorated function, whose own name now means its cell."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        module, name = self.function.__module__, self.function.__qualname__
        if "<" in name:
            raise InvalidDefinition(f"a cell made from the local function {name} cannot be pickled")
        return _find_construct, (module, name)


def _find_construct(module: str, name: str) -> Any:
    found: Any = reduce(getattr, name.split("."), sys.modules.get(module) or import_module(module))
    return found.construct if isinstance(found, Cell) else found


def _is_attr_value(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_attr_value, value))
    return value is None or isinstance(value, (bool, int, float, str))


def _recast(value: Any, source: str, target: str) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(_recast(each, source, target) for each in value)
    return value.astype(target) if isinstance(value, Tensor) and value.dtype == source else value


def expander(
    name: str, *, returns: str | None = None, chains_writes: bool = False
) -> Callable[[Callable[..., Any]], Cell]:
    """Makes a cell of a function over tensors, or of a Cell subclass, and puts it in the catalogue."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise InvalidDefinition(f'@expander takes the op\'s name, as in @expander("Cube"), got {name!r}')

    def declare(definition: Callable[..., Any]) -> Cell:
        if isinstance(definition, type) and issubclass(definition, Cell):
            cell = definition(name)
        else:
            cell = Cell(name)
            vars(cell)["construct"] = definition
        cell.__doc__ = definition.__doc__
        cell.returns = returns or cell.returns
        cell.chains_writes = chains_writes or cell.chains_writes
        catalogue.add(cell, definition.__module__)
        return cell

    return declare
