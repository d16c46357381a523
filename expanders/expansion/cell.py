"""Cell: an op that can be called, and the decorator that makes one from a function."""

from __future__ import annotations

from typing import Any, Callable

from expanders.expansion import catalogue
from expanders.expansion.dispatch import expand_with
from expanders.expansion.nesting import call_within
from expanders.expansion.op import Op, formula_of
from expanders.ir.builder import current
from expanders.ir.tensor import Tensor
from expanders.support.errors import InvalidDefinition


class Cell(Op):
    """An op. `construct` is its formula over tensors; calling the cell with kernel info gives a graph."""

    def __call__(self, *arguments: Any, **attrs: Any) -> Any:
        """On kernel info: the op's graph. On tensors: its results, with the cell's attrs and precision."""
        if not any(isinstance(each, Tensor) for each in (*arguments, *attrs.values())):
            return expand_with(self, *arguments, **attrs)
        return call_within(self.signature, formula_of(self), arguments, attrs, self.attrs, self.forced_dtype)


def listed(name: str) -> Callable[..., Tensor] | None:
    """The built-in op of this name if the target lists it, for a step to call in place of its own formula."""
    if name not in current().listed:
        return None
    cell = catalogue.require(name)
    return cell if isinstance(cell, Cell) and catalogue.is_builtin(cell) else None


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
            cell._decorated = definition
        cell.__doc__ = definition.__doc__
        cell.returns = returns or cell.returns
        cell.chains_writes = chains_writes or cell.chains_writes
        catalogue.add(cell, definition.__module__)
        return cell

    return declare
