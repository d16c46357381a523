"""Which ops exist. A built-in op is a file `ops/<family>/expand_<op>.py`, imported when first asked for."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module

from expanders.expansion.op import Op, formula_of
from expanders.ir.registry import Registry
from expanders.support.errors import InvalidDefinition, UnknownOp
from expanders.support.spelling import nearest

# By key, which is the name in lower case. A user's op stands over the built-in one.
_builtins: dict[str, Op] = {}
_from_users: dict[str, Op] = {}
_builtin_formulas: set[object] = set()


@cache
def _modules() -> dict[str, list[str]]:
    """Each family's modules."""
    with os.scandir(os.path.join(os.path.dirname(os.path.dirname(__file__)), "ops")) as entries:
        folders = [entry for entry in entries if entry.is_dir() and not entry.name.startswith("_")]
    return {
        folder.name: [file[:-3] for file in os.listdir(folder) if file.endswith(".py")] for folder in folders
    }


@cache
def _families() -> dict[str, str]:
    """Each built-in op's key, and its family."""
    return {
        module.removeprefix("expand_"): family
        for family, modules in _modules().items()
        for module in modules
        if module.startswith("expand_")
    }


@cache
def _load_definitions() -> None:
    for family, modules in _modules().items():
        for module in modules:
            if module.startswith("definitions"):
                import_module(f"expanders.ops.{family}.{module}")


Registry.loaders.append(_load_definitions)


def add(cell: Op, module: str) -> None:
    key = cell.name.lower()
    table = _builtins if module.startswith("expanders.ops.") else _from_users
    if table.setdefault(key, cell) is not cell:
        raise InvalidDefinition(f"an op named {cell.name} already exists")
    if table is _builtins:
        _builtin_formulas.add(formula_of(cell))


def find(key: str) -> Op | None:
    cell = _from_users.get(key) or _builtins.get(key)
    if cell is None and key in _families():
        import_module(f"expanders.ops.{_families()[key]}.expand_{key}")
        return _builtins[key]
    return cell


def from_user(key: str) -> Op | None:
    return _from_users.get(key)


def require(name: str) -> Op:
    """The op of this name in any letter case."""
    cell = find(name.lower())
    if cell is None:
        raise UnknownOp(
            name, tuple(each.name for each in map(find, nearest(name.lower(), all_keys())) if each)
        )
    return cell


def all_keys() -> list[str]:
    return sorted({*_families(), *_from_users})


def cells() -> list[Op]:
    return [cell for cell in map(find, all_keys()) if cell is not None]


def is_builtin(cell: Op) -> bool:
    """Whether it is a built-in op, or a copy of one."""
    return formula_of(cell) in _builtin_formulas


def family_of(cell: Op) -> str:
    return _families()[cell.name.lower()] if is_builtin(cell) else "plugin"


def gradient_twin(name: str) -> Op | None:
    """The op that is this op's or primitive's gradient, written out."""
    key = name.lower()
    keys = (f"{key}grad", f"{key}backward", f"{key.removesuffix('ext')}gradext")
    return next(filter(None, map(find, keys)), None)


def get_expander_op_list() -> str:
    """The names of all ops, joined by spaces."""
    return " ".join(cell.name for cell in cells())
