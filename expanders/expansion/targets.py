"""A target from what a user gives: a built-in one's name, a file, or a file's JSON values."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from expanders import primitives as p
from expanders.expansion import catalogue
from expanders.ir import dtypes
from expanders.ir.primitive import Primitive
from expanders.ir.registry import vm_impl_registry
from expanders.primitives.reduction import Reduction
from expanders.support import files
from expanders.support.errors import ExpanderError, InvalidSetting, brief, cut
from expanders.support.spelling import nearest
from expanders.targets.akg import AKG
from expanders.targets.limits import NO_LIMITS, Limits
from expanders.targets.target import Target
from expanders.wire import schema
from expanders.wire.document import MAX_REQUEST_BYTES, Json, parse, require_object

BUILT_IN = {"akg": AKG}
# These depend on a model's opset, and the `onnx` extra makes them.
FOR_ONNX = {
    "onnx": "the ops that are standard at a model's opset (the default for models)",
    "onnx-core": "those, less the fused ones",
}
# Target files that come with the package, each named for a runtime.
_RUNTIMES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "targets", "runtimes")

_OF_A_TARGET = ("dtypes", "max_rank", "broadcast")
_OF_AN_ENTRY = ("dtypes", "max_rank", "only", "max_axes", "never")


def resolve(target: Any = None, without: Iterable[str] = ()) -> Target:
    """A target that reads composite graphs. Raises InvalidSetting for any other, and for a bad one."""
    found = None if _is_for_onnx(target) else find(target)
    if found is None or found.opset is not None:
        name = found.name if found else target
        raise InvalidSetting(f"target {name} reads ONNX, which only `expand`, `grad` and `export` write")
    lacking = [_known_name(name, "--without") for name in without]
    return found.without(lacking) if lacking else found


def reads_onnx(target: Any) -> bool:
    return _is_for_onnx(target) or find(target).opset is not None


def _is_for_onnx(target: Any) -> bool:
    return isinstance(target, str) and target.strip().lower() in FOR_ONNX


def runtimes() -> dict[str, str]:
    """The path of each runtime's target file."""
    names = os.listdir(_RUNTIMES) if os.path.isdir(_RUNTIMES) else ()
    return {name.removesuffix(".json"): os.path.join(_RUNTIMES, name) for name in sorted(names)}


def as_file(target: Target) -> Json:
    listed = [
        {"name": name, **_as_keys(target.entries[name])} if name in target.entries else name
        for name in sorted(target.primitives)
    ]
    if target.opset is None:
        return {**_as_keys(target.limits), "primitives": listed}
    return {"opset": target.opset, **_as_keys(target.limits), "ops": listed}


def _as_keys(limits: Limits) -> Json:
    keys = {
        **limits._asdict(),
        "dtypes": [each for each in (*dtypes.ABBREVIATION, *dtypes.PACKED) if each in (limits.dtypes or ())],
        "only": dict(limits.only),
        "never": {name: [trait for each, trait in limits.never if each == name] for name, _ in limits.never},
    }
    return {key: value for key, value in keys.items() if getattr(limits, key) != getattr(NO_LIMITS, key)}


def find(target: Any) -> Target:
    """One that lists ONNX ops is only read here: the `onnx` extra makes it whole."""
    if target is None or isinstance(target, Target):
        return target or AKG
    if isinstance(target, dict):
        return _read(target, "given")
    if not isinstance(target, (str, os.PathLike)):
        raise InvalidSetting(f"a target is a name, a path or a target file's values, got {brief(target)}")
    path = os.fspath(target)
    if isinstance(target, str) and path.lower() in BUILT_IN:
        return BUILT_IN[path.lower()]
    if isinstance(target, str) and (shipped := runtimes().get(path.lower())):
        return _read(parse(files.read(shipped, MAX_REQUEST_BYTES)), path.lower())
    if not os.path.exists(path):
        names = ", ".join([*BUILT_IN, *FOR_ONNX, *runtimes()])
        raise InvalidSetting(f"target {brief(path)} is neither a file nor a built-in target ({names})")
    try:
        document = parse(files.read(path, MAX_REQUEST_BYTES))
    except ExpanderError as error:
        raise InvalidSetting(f"{path}: {error}") from None
    return _read(document, path)


def _read(document: Any, name: str) -> Target:
    """ONNX's op names are taken as they stand: only the `onnx` extra knows them."""
    try:
        schema.validate("target", require_object(document, "a target"), InvalidSetting)
    except ExpanderError as error:
        raise InvalidSetting(f"{name}: {error}") from None
    is_onnx = "ops" in document and "opset" in document
    if is_onnx == ("primitives" in document):
        raise InvalidSetting(f"{name}: $: a target must have either primitives, or an opset and ops")
    key = "ops" if is_onnx else "primitives"
    listed: dict[str, Limits] = {}
    for index, entry in enumerate(document[key]):
        place = f"{name}: $.{key}[{index}]"
        entry = {"name": entry} if isinstance(entry, str) else entry
        op, limits = entry["name"].strip(), _limits(entry, _OF_AN_ENTRY, place)
        if not is_onnx:
            op = _known_name(op, place)
            limits = _fitted(limits, op, place)
        if listed.setdefault(op, limits) != limits:
            raise InvalidSetting(f"{place}: {op} is listed twice, with different limits")
    return Target(
        name,
        listed,
        opset=int(document["opset"]) if is_onnx else None,
        limits=_limits(document, _OF_A_TARGET, f"{name}: $"),
        entries={op: limits for op, limits in listed.items() if limits != NO_LIMITS},
    )


def _limits(given: Json, keys: tuple[str, ...], place: str) -> Limits:
    """A limit that is mistyped or misplaced would go unmet, so it is refused. Any other key is a comment."""
    for key in given:
        if key in Limits._fields and key not in keys:
            owner = "the whole target" if key in _OF_A_TARGET else "one entry"
            raise InvalidSetting(f"{place}.{key}: {key} is a limit of {owner}")
        is_label = key in ("name", "primitives", "opset", "ops") or (
            key == "type" and type(given[key]) is str
        )
        if key not in keys and not is_label and (meant := nearest(str(key).lower(), Limits._fields)):
            raise InvalidSetting(f"{place}: there is no limit {cut(key)!r}; the nearest name is {meant[0]}")
    found = {key: given[key] for key in keys if key in given}
    for key in {"max_rank", "max_axes"}.intersection(found):
        found[key] = int(found[key])
    if "dtypes" in found:
        found["dtypes"] = frozenset(_dtype(each, f"{place}.dtypes") for each in found["dtypes"])
    if "only" in found:
        pairs = sorted(found["only"].items())
        found["only"] = tuple((attr, tuple(value) if type(value) is list else value) for attr, value in pairs)
    if "never" in found:
        found["never"] = tuple(
            (name, each) for name, traits in sorted(found["never"].items()) for each in traits
        )
    return Limits(**found)


def _dtype(name: str, place: str) -> str:
    key = name.strip().lower()
    if key in dtypes.PACKED:
        return key
    for dtype, abbreviation in dtypes.ABBREVIATION.items():
        if key in (dtype, abbreviation):
            return dtype
    raise InvalidSetting(
        f"{place}: there is no dtype {cut(name)!r}; there are {', '.join(dtypes.ABBREVIATION)}"
    )


def _fitted(limits: Limits, name: str, place: str) -> Limits:
    """Checks an entry's limits against the attrs that its primitive or op has."""
    if limits.never:
        raise InvalidSetting(f"{place}.never: never is a limit of an ONNX op")
    if not (limits.only or limits.max_axes):
        return limits
    primitive = Primitive.named(name)
    if primitive.is_builtin:
        attrs, reduces = [attr for attr, _, _ in primitive.keywords], isinstance(primitive, Reduction)
    elif cell := catalogue.find(name.lower()):
        attrs = list(cell.signature.attrs)
        reduces = "axis" in attrs
    else:
        return limits  # A user's primitive need not declare its attrs.
    if limits.max_axes and not reduces:
        raise InvalidSetting(f"{place}.max_axes: {name} is not a reduction")
    for attr, _ in limits.only:
        if attr not in attrs:
            known = ", ".join(attrs) or "none"
            raise InvalidSetting(f"{place}.only: {name} has no attr {cut(attr)!r}; it has {known}")
    return limits


def _known_name(name: str, place: str) -> str:
    """A primitive's or an op's name, in its usual letter case."""
    primitives = {each.lower(): each for each in Primitive.names() if each != p.Fill.name}
    key = name.strip().lower()
    if key in primitives:
        return primitives[key]
    if cell := catalogue.find(key):
        return cell.name
    if vm_impl_registry.get_override(name):
        return name
    similar = [_known_name(each, place) for each in nearest(key, {*primitives, *catalogue.all_keys()})]
    hint = f"; the nearest names are {', '.join(similar)}" if similar else ""
    raise InvalidSetting(f"{place}: there is no primitive or op {cut(name)!r}{hint}")
