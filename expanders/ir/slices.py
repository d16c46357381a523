"""NumPy's basic indexing, read into the attrs of a StridedSlice and the shape that results."""

from __future__ import annotations

from typing import Any

from expanders.ir import sizes
from expanders.ir.shapes import MAX_ELEMENTS, Shape
from expanders.support.errors import Declined, InvalidDefinition, InvalidRequest, brief

# Past the end of any axis. With it, a slice runs to the end of an axis whose size is not known.
END = 2**63 - 1

_BOUNDS = (int, type(None), sizes.Size)
_PLAIN_BOUNDS = frozenset({int, type(None)})

Span = tuple[int, int, int]


def length(size: int, begin: int, end: int, step: int) -> int:
    """How many elements a StridedSlice takes. On an axis of unknown size it is taken to stay in range."""
    if type(size) is type(begin) is type(end) is int:
        return len(range(size)[begin:end:step])
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def place(index: int) -> int:
        if type(index) is int and abs(index) >= MAX_ELEMENTS:
            return last if index > 0 else first
        index = index + size if sizes.surely_less(index, 0) else index
        if sizes.surely_less(index, first):
            return first
        return last if sizes.surely_less(last, index) else index

    distance = place(end) - place(begin) if step > 0 else place(begin) - place(end)
    return 0 if sizes.surely_less(distance, 0) else (distance + abs(step) - 1) // abs(step)


def read(shape: Shape, key: Any) -> tuple[list[Span], Shape]:
    """A span for each axis up to the last one that is cut, and the result's shape."""
    parts = list(key) if isinstance(key, tuple) else [key]
    types = list(map(type, parts))
    gaps = types.count(type(...))
    missing = len(shape) - (len(parts) - gaps - types.count(type(None)))
    if gaps > 1:
        raise InvalidDefinition("an index may hold only one ...")
    if missing < 0:
        raise InvalidRequest(f"indexing needs rank {len(shape) - missing} or more, got {list(shape)}")
    at = types.index(type(...)) if gaps else len(parts)
    parts[at : at + 1] = [slice(None)] * missing
    spans: list[Span] = []
    result, cut_axes = [], 0
    for part in parts:
        if part is None:
            result.append(1)
            continue
        size = shape[len(spans)]
        span = _span(size, part) if isinstance(part, slice) else _single(size, part)
        spans.append(span)
        taken = length(size, *span)
        if isinstance(part, slice):
            result.append(taken)
        if span[2] != 1 or not sizes.same(taken, size):
            cut_axes = len(spans)
    return spans[:cut_axes], tuple(result)


def _single(size: int, index: Any) -> Span:
    if isinstance(index, bool) or not isinstance(index, (int, sizes.Size)):
        raise InvalidDefinition(f"an index must be an integer, a slice, ... or None, got {brief(index)}")
    at: Any = index
    if sizes.surely_less(at, -size) or sizes.surely_less(size - 1, at):
        raise InvalidRequest(f"index {at} must be within a size of {size}")
    at = at + size if sizes.is_known(size) and sizes.surely_less(at, 0) else at
    return at, END if sizes.same(at, -1) else at + 1, 1


def _span(size: int, part: slice) -> Span:
    bounds = (part.start, part.stop, 1 if part.step is None else part.step)
    are_numbers = _PLAIN_BOUNDS.issuperset(map(type, bounds))
    if not (are_numbers or all(isinstance(each, _BOUNDS) for each in bounds)) or bounds[2] == 0:
        raise InvalidDefinition(f"a slice takes integers, and a step other than 0, got {part}")
    if are_numbers and type(size) is int:
        taken = range(size)[part]
        span = taken.start, taken.stop if taken.stop >= 0 else -size - 1, taken.step
        if size and not taken:
            raise Declined(f"the result must have elements, and this slice of {size} has none")
        return span
    start, stop, step = bounds
    is_known = sizes.is_known(size)
    if is_known:
        # A placeholder of the reply cache must give the very attrs that its number will.
        start, stop = (None if at is None else _within(size, at, step) for at in (start, stop))
    if start is None:
        start = 0 if step > 0 else size - 1 if is_known else -1
    if stop is None:
        stop = (size if is_known else END) if step > 0 else (-size - 1 if is_known else -END)
    taken_count = length(size, start, stop, step)
    # Python would cut `x[:5]` short if the axis were, so its length hangs on the size.
    may_be_cut_short = type(taken_count) is int and taken_count > 1 and sizes.Size not in map(type, bounds)
    if isinstance(size, sizes.Size) and not is_known and may_be_cut_short:
        raise sizes.unanswerable(size, "this slice")
    return start, stop, step


def _within(size: int, index: int, step: int) -> int:
    if not sizes.is_known(index):
        return index
    index = index + size if index < 0 else index
    return min(max(index, 0), size) if step > 0 else -size - 1 if index < 0 else min(index, size - 1)
