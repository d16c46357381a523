"""A target from what a user gives: a built-in one's name, a file, or a file's JSON values."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from expanders import primitives as p
from expanders.expansion import catalogue
from expanders.ir.primitive import Primitive
from expanders.ir.registry import vm_impl_registry
from expanders.support import files
from expanders.support.errors import ExpanderError, InvalidSetting, brief, cut
from expanders.support.spelling import nearest
from expanders.targets.akg import AKG
from expanders.targets.target import Target
from expanders.wire import schema
from expanders.wire.document import MAX_REQUEST_BYTES, Json, parse, require_object

BUILT_IN = {"akg": AKG}


def resolve(target: Any = None, without: Iterable[str] = ()) -> Target:
    """Raises InvalidSetting for a bad file or a name that does not exist."""
    found = _find(target)
    lacking = [_spelt(name, "--without") for name in without]
    return found.without(lacking) if lacking else found


def as_file(target: Target) -> Json:
    return {"primitives": sorted(target.primitives)}


def _find(target: Any) -> Target:
    if target is None or isinstance(target, Target):
        return target or AKG
    if isinstance(target, dict):
        return _read(target, "given")
    if not isinstance(target, (str, os.PathLike)):
        raise InvalidSetting(f"a target is a name, a path or a target file's values, got {brief(target)}")
    path = os.fspath(target)
    if isinstance(target, str) and path.lower() in BUILT_IN:
        return BUILT_IN[path.lower()]
    if not os.path.exists(path):
        names = ", ".join(BUILT_IN)
        raise InvalidSetting(f"target {brief(path)} is neither a file nor a built-in target ({names})")
    try:
        document = parse(files.read(path, MAX_REQUEST_BYTES))
    except ExpanderError as error:
        raise InvalidSetting(f"{path}: {error}") from None
    return _read(document, path)


def _read(document: Any, name: str) -> Target:
    try:
        schema.validate("target", require_object(document, "a target"), InvalidSetting)
    except ExpanderError as error:
        raise InvalidSetting(f"{name}: {error}") from None
    listed = enumerate(document["primitives"])
    return Target(name, [_spelt(each, f"{name}: $.primitives[{index}]") for index, each in listed])


def _spelt(name: str, place: str) -> str:
    """The usual spelling of a primitive's or an op's name."""
    primitives = {each.lower(): each for each in Primitive.names() if each != p.Fill.name}
    key = name.strip().lower()
    if key in primitives:
        return primitives[key]
    if cell := catalogue.find(key):
        return cell.name
    if vm_impl_registry.get_override(name):
        return name
    similar = [_spelt(each, place) for each in nearest(key, {*primitives, *catalogue.all_keys()})]
    hint = f"; the nearest names are {', '.join(similar)}" if similar else ""
    raise InvalidSetting(f"{place}: there is no primitive or op {cut(name)!r}{hint}")
