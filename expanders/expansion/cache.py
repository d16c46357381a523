"""Replies for requests that differ only in their sizes.

The second time that a kind of request comes, its op is traced over symbolic sizes. That gives the reply's
text with holes, and a tape of what the trace computed from the sizes and asked about them. A later request
of the kind replays the tape and fills the holes; if any answer on the tape changes, it is traced afresh.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain, count
from operator import itemgetter
from typing import Any, Callable, NamedTuple

import orjson

from expanders.expansion import catalogue
from expanders.expansion.cell import Cell
from expanders.ir.graph import reachable
from expanders.ir.node import TensorType
from expanders.ir.primitive import Primitive
from expanders.ir.shapes import Shape
from expanders.ir.symbolic import Size, Tape, replay
from expanders.wire.graph import CompositeGraph
from expanders.wire.request import Request

MAX_KINDS = 4096
_MAX_TENSORS = 32
_MAX_KEY_BYTES = 2048
_MAX_REPLY_BYTES = 2**15

# Sizes that change what an op does. They are part of a request's kind, and never symbolic.
_SPECIAL_SIZES = (1, 0, -1, -2)

# A hole is first written as this number plus its slot. A float holds it exactly, and no real size is near it.
_HOLE = 8_765_432_109_800_000
_HOLES = re.compile(rb"87654321098(\d{5})")

Expand = Callable[[Cell, Request, "str | None"], CompositeGraph]


class _Template:
    def __init__(self, text: bytes, tape: Tape) -> None:
        self.steps = list(tape.steps.values())
        self.later_slots = tape.values[tape.given :]
        pieces = _HOLES.split(text)
        holes = pieces[1::2]
        # With an empty text in front, `in_order` gives a tuple even where there is no hole.
        self.texts = [b"", *pieces[::2]]
        distinct = list(dict.fromkeys(holes))
        self.slots = list(map(int, distinct))
        places = dict(zip(distinct, count(len(self.texts))))
        texts_and_holes = zip(map(places.__getitem__, holes), count(2))
        self.in_order = itemgetter(0, 1, *chain.from_iterable(texts_and_holes))

    def fill(self, sizes: Sequence[int]) -> bytes | None:
        values = [*sizes, *self.later_slots]
        if not replay(self.steps, values):
            return None
        return b"".join(self.in_order(self.texts + [b"%d" % values[slot] for slot in self.slots]))


class _FirstReply(NamedTuple):
    """What a kind's template must reproduce before it is trusted."""

    sizes: Shape
    text: bytes


# None marks a kind that cannot have a template.
_kinds: dict[tuple[Any, ...], _Template | _FirstReply | None] = {}


def reply(cell: Cell, request: Request, precision: str | None, expand: Expand) -> bytes:
    """What `expand(cell, request, precision).to_json()` gives, to the byte, in UTF-8."""
    _, process, flat, inputs, outputs, attrs = request
    tensors = inputs + outputs if outputs else inputs
    try:
        settings = orjson.dumps((process, flat, attrs, len(inputs), precision or cell.forced_dtype))
    except orjson.JSONEncodeError:
        settings = b""
    if not (0 < len(tensors) <= _MAX_TENSORS and 0 < len(settings) <= _MAX_KEY_BYTES) or cell.attrs:
        return expand(cell, request, precision).to_json().encode()
    shapes, dtypes, formats, padded = zip(*tensors)
    sizes: Shape = sum(shapes, _SPECIAL_SIZES)
    # Each size as the first place where it stands, which says which sizes are equal.
    kind = (
        cell,
        Primitive.revision,
        settings,
        dtypes,
        formats,
        padded,
        *map(len, shapes),
        *map(sizes.index, sizes),
    )
    known = _kinds.get(kind)
    if isinstance(known, _FirstReply):
        template = _trace(cell, request, precision, expand, sizes)
        known = _kinds[kind] = template if template and template.fill(known.sizes) == known.text else None
    if known and (filled := known.fill(sizes)):
        return filled
    text = expand(cell, request, precision).to_json().encode()
    # Only built-in ops: nothing says that a plugin's gives the same graph twice.
    if kind not in _kinds and catalogue.is_builtin(cell) and len(text) <= _MAX_REPLY_BYTES:
        if len(_kinds) >= MAX_KINDS:
            _kinds.clear()
        _kinds[kind] = None if _HOLES.search(text) else _FirstReply(sizes, text)
    return text


def _trace(
    cell: Cell, request: Request, precision: str | None, expand: Expand, sizes: Shape
) -> _Template | None:
    tape = Tape(sizes)

    symbols: dict[int, Any] = {
        size: Size(tape, sizes.index(size)) for size in sizes if size not in _SPECIAL_SIZES
    }

    def symbolic(tensors: Sequence[TensorType]) -> list[TensorType]:
        return [TensorType(tuple(map(symbols.get, each.shape, each.shape)), *each[1:]) for each in tensors]

    request = request._replace(
        inputs=symbolic(request.inputs), outputs=symbolic(request.outputs or ()) or None
    )
    try:
        graph = expand(cell, request, precision)
    except Exception:
        # A use of a size that the tape cannot follow, or a fault that the plain trace will now report.
        return None
    for node in reachable(graph.nodes, [*graph.inputs, *graph.outputs]):
        node.shape = _with_holes(node.shape)
        if node.attrs:
            node.attrs = {
                name: _with_holes(each) if type(each) is tuple else each for name, each in node.attrs.items()
            }
        if type(node.value) is Size:
            node.value = float(_HOLE + node.value.slot)
    return _Template(graph.to_json().encode(), tape)


def _with_holes(sizes: tuple[Any, ...]) -> Shape:
    return tuple([_HOLE + size.slot if type(size) is Size else size for size in sizes])
