"""Which ops exist. A built-in op is a file `ops/<family>/expand_<op>.py`, imported when first asked for."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from expanders.support.errors import InvalidDefinition, UnknownOp

if TYPE_CHECKING:
    from expanders.expansion.cell import Cell

_cells: dict[str, Cell] = {}


@cache
def _families() -> dict[str, str]:
    """Each built-in op's key, which is its name in lower case, and its family."""
    with os.scandir(os.path.join(os.path.dirname(os.path.dirname(__file__)), "ops")) as entries:
        folders = [entry for entry in entries if entry.is_dir() and not entry.name.startswith("_")]
    return {
        file[len("expand_") : -len(".py")]: folder.name
        for folder in folders
        for file in os.listdir(folder)
        if file.startswith("expand_") and file.endswith(".py")
    }


def _builtin_module(key: str) -> str | None:
    family = _families().get(key)
    return family and f"expanders.ops.{family}.expand_{key}"


def add(cell: Cell, module: str) -> None:
    key = cell.name.lower()
    if key in _cells or _builtin_module(key) not in (None, module):
        raise InvalidDefinition(f"an op named {cell.name} already exists")
    _cells[key] = cell


def find(key: str) -> Cell | None:
    cell = _cells.get(key)
    if cell is None and (module := _builtin_module(key)):
        import_module(module)
        return _cells[key]
    return cell


def require(name: str) -> Cell:
    """The op of this name in any letter case."""
    cell = find(name.lower())
    if cell is None:
        raise UnknownOp(name, _nearest(name))
    return cell


def all_keys() -> list[str]:
    return sorted({*_families(), *_cells})


def cells() -> list[Cell]:
    return [cell for cell in map(find, all_keys()) if cell is not None]


def is_builtin(cell: Cell) -> bool:
    return cell.name.lower() in _families()


def family_of(cell: Cell) -> str:
    return _families().get(cell.name.lower(), "plugin")


def _nearest(name: str) -> tuple[str, ...]:
    """The names of the ops that a misspelt one most resembles."""
    from difflib import get_close_matches

    matches = get_close_matches(name.lower()[:100], all_keys(), cutoff=0.7)
    return tuple(cell.name for cell in map(find, matches) if cell is not None)


def get_expander_op_list() -> str:
    """The names of all ops, joined by spaces."""
    return " ".join(cell.name for cell in cells())
