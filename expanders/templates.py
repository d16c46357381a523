"""Replies for requests that differ only in their sizes.

The second time that a kind of request comes, its op is traced over symbolic sizes. That gives the reply's
text with holes, and a tape of what the trace computed from the sizes and asked about them. A later request
of the kind replays the tape and fills the holes; if any answer on the tape changes, it is traced afresh.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Callable

import orjson

from expanders import catalogue
from expanders.cell import Cell
from expanders.ir.node import TensorType, reachable
from expanders.ir.primitive import Primitive
from expanders.ir.shapes import Shape
from expanders.ir.symbolic import Size, Tape, replay
from expanders.wire.graph import Graph
from expanders.wire.request import Request

MAX_KINDS = 2048
_MAX_TENSORS = 32
_MAX_KEY_BYTES = 2048

# Sizes that change what an op does. They are part of a request's kind, and never symbolic.
_SPECIAL_SIZES = (1, 0, -1, -2)

# A hole is first written as this number plus its slot. A float holds it exactly, and no real size is near it.
_HOLE = 8_765_432_109_800_000
_HOLES = re.compile(rb"87654321098(\d{5})")

Expand = Callable[[Cell, Request, "str | None"], Graph]


class _Template:
    def __init__(self, text: bytes, tape: Tape) -> None:
        self.steps = list(tape.steps.values())
        self.later_slots = tape.values[tape.given :]
        pieces = _HOLES.split(text)
        # With an empty text in front, `in_order` gives a tuple even where there is no hole.
        self.texts = [b"", *pieces[::2]]
        holes = [int(slot) for slot in pieces[1::2]]
        self.slots = sorted(set(holes))
        order = [0, 1]
        for position, slot in enumerate(holes, start=2):
            order += [len(self.texts) + self.slots.index(slot), position]
        self.in_order = itemgetter(*order)

    def fill(self, sizes: Sequence[int]) -> bytes | None:
        values = [*sizes, *self.later_slots]
        if not replay(self.steps, values):
            return None
        return b"".join(self.in_order(self.texts + [b"%d" % values[slot] for slot in self.slots]))


# A kind's template; True for a kind seen once, and False for one that cannot have a template.
_kinds: dict[tuple[Any, ...], _Template | bool] = {}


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
    if isinstance(known, _Template) and (filled := known.fill(sizes)):
        return filled
    text = expand(cell, request, precision).to_json().encode()
    if known is True:
        template = None if _HOLES.search(text) else _trace(cell, request, precision, expand, sizes)
        _kinds[kind] = template if template and template.fill(sizes) == text else False
    elif known is None and catalogue.is_builtin(cell) and len("".join(formats)) <= _MAX_KEY_BYTES:
        # Only built-in ops: nothing says that a plugin's gives the same graph twice.
        if len(_kinds) >= MAX_KINDS:
            _kinds.clear()
        _kinds[kind] = True
    return text


def _trace(
    cell: Cell, request: Request, precision: str | None, expand: Expand, sizes: Shape
) -> _Template | None:
    tape = Tape(sizes)

    def symbolic(tensors: Sequence[TensorType]) -> list[TensorType]:
        return [tensor._replace(shape=tuple(map(symbol, tensor.shape))) for tensor in tensors]

    def symbol(size: int) -> Any:
        return size if size in _SPECIAL_SIZES else Size(tape, sizes.index(size))

    request = request._replace(
        inputs=symbolic(request.inputs), outputs=symbolic(request.outputs or ()) or None
    )
    try:
        graph = expand(cell, request, precision)
    except Exception:
        # The same request has just been expanded, so this is a use of a size that the tape cannot follow.
        return None
    for node in reachable(graph.nodes, [*graph.inputs, *graph.outputs]):
        node.shape = _with_holes(node.shape)
        node.attrs = {name: _with_holes(value) for name, value in node.attrs.items()}
        if isinstance(node.value, Size):
            node.value = float(_with_holes(node.value))
    return _Template(graph.to_json().encode(), tape)


def _with_holes(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_with_holes, value))
    return _HOLE + value.slot if isinstance(value, Size) else value
