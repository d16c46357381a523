"""A request or a composite graph at smaller sizes of the same kind. No size becomes 1."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Callable, NamedTuple

from expanders.ir import formats
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.support.errors import ExpanderError
from expanders.wire.document import Json, is_graph

# An attr's integer above this is no axis and no code, and is taken for a size.
_LARGEST_AXIS = 32


class _Size(NamedTuple):
    # Counted from the end, as broadcasting aligns them; 0 is every axis.
    axis: int
    value: int


def shrunk(document: Json, cost_of: Callable[[Json], int], goal: int) -> Json:
    """As near the goal as the op allows. `cost_of` raises an ExpanderError for sizes that do not fit.

    Leading axes go first, so that the rows which an op reduces keep their length where they can.
    """
    cost = cost_of(document)
    while cost > goal:
        for candidate in _candidates(document, cost // goal + 1):
            try:
                lower = cost_of(candidate)
            except ExpanderError:
                continue
            if lower < cost:
                document, cost = candidate, lower
                break
        else:
            break
    return document


def _candidates(document: Json, factor: int) -> Iterator[Json]:
    placed = _sizes(document)
    sizes = {each for size in placed if size.value > 2 for each in (size, size._replace(axis=0))}
    is_blocked = formats.FRACTAL_NZ in str(document).upper()
    fixed = {size for size in sizes if is_blocked and size.value == formats.BLOCK}
    # Last the large ones together, for sizes that bound one another, as a slice's do.
    groups = [{size} for size in sorted(sizes - fixed, key=lambda size: (-size.axis, -size.value))]
    for group in [*groups, {size for size in sizes if size.value > _LARGEST_AXIS}]:
        # By a power of 2, so that sizes which divided one another mostly still do.
        most = min((factor - 1).bit_length(), max((size.value for size in group), default=2).bit_length() - 1)
        for shift in range(most, 0, -1):
            candidate = _mapped(document, partial(_halved, group, shift))
            # Sizes that differ on one axis, such as the heads of queries and of keys, go on differing.
            if len(_sizes(candidate)) < len(placed):
                continue
            yield candidate
            if not is_graph(document):
                yield _with_any_output_shapes(candidate)


def _sizes(document: Json) -> set[_Size]:
    found = set()

    def note(size: _Size) -> int:
        found.add(size)
        return size.value

    _mapped(document, note)
    return found


def _halved(group: set[_Size], times: int, size: _Size) -> int:
    return size.value if group.isdisjoint((size, size._replace(axis=0))) else max(size.value >> times, 2)


def _mapped(value: Any, change: Callable[[_Size], int], key: str = "", axis: int = 0) -> Any:
    if isinstance(value, dict):
        is_shape = value.get("name") == "shape"
        return {name: _mapped(item, change, "shape" if is_shape else name) for name, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change, key, len(value) - at) for at, item in enumerate(value)]
    is_size = type(value) is int and value > (1 if key.endswith("shape") else _LARGEST_AXIS)
    return change(_Size(axis, value)) if is_size else value


def _with_any_output_shapes(request: Json) -> Json:
    """An output's size may be a sum or a share of the inputs'."""
    info = request.get("expand_info", request)
    outputs = [{**each, "shape": list(UNKNOWN_RANK)} for each in info.get("output_desc") or ()]
    info = {**info, "output_desc": outputs}
    return {"expand_info": info} if "expand_info" in request else info
