"""The reply cache, for requests that differ only in their sizes.

The second time that such a request comes, it is expanded with a name for each size. That gives the reply's
text with holes, which later requests fill in. An op that asks what names cannot answer is never cached.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, count, repeat
from math import prod
from operator import itemgetter
from typing import Any

import orjson

from expanders.expansion import catalogue
from expanders.expansion.op import Op
from expanders.expansion.options import Options
from expanders.expansion.request_source import expand_request
from expanders.ir import shapes, sizes
from expanders.ir.formats import BLOCK, DEFAULT, FRACTAL_NZ, canonical
from expanders.ir.node import TensorType
from expanders.ir.primitive import Primitive
from expanders.ir.shapes import MAX_ELEMENTS, UNKNOWN, Shape
from expanders.support.errors import ExpanderError
from expanders.wire.document import Json, flatten
from expanders.wire.request import Request, is_padded, read

MAX_ENTRIES = 4096
_MAX_TENSORS = 32
_MAX_KEY_BYTES = 2048
_MAX_REPLY_BYTES = 2**15

# Sizes that change what an op does. They are part of the key, and never get a name.
_SPECIAL_SIZES: Shape = (1, 0, -1, -2)
_SPECIAL_SIZES_IN_BLOCKS = (*_SPECIAL_SIZES, BLOCK)
# Around a hole's number. JSON text never holds it.
_MARK = "\0"
_USUAL_FORMATS = frozenset({DEFAULT, None})

_shape, _dtype = itemgetter("shape"), itemgetter("data_type")


class _Template:
    """A request's sizes come as one tuple, and each is named by the first place where it stands there."""

    def __init__(self, cell: Op, request: Request, options: Options, given: Shape) -> None:
        special = _special_sizes([each.format for each in (*request.inputs, *(request.outputs or ()))])
        names = {
            size: sizes.placeholder(str(given.index(size)))
            for tensor in request.inputs
            for size in tensor.shape
            if size not in special
        }

        def with_names(tensors: Sequence[TensorType]) -> list[TensorType]:
            return [
                each._replace(shape=tuple(names.get(n, n if n in special else UNKNOWN) for n in each.shape))
                for each in tensors
            ]

        named = request._replace(inputs=with_names(request.inputs), outputs=with_names(request.outputs or ()))
        _, graph = expand_request(cell, named._replace(outputs=named.outputs or None), options)

        # A size that only `output_desc` has was left open, so each request's must be checked.
        self._checks = [
            (given.index(number), size)
            for stated, output in zip(request.outputs or (), graph.outputs)
            for number, size in zip(shapes.stored(stated.shape), shapes.stored(output.shape))
            if number not in names and number not in special
        ]
        counts = [prod(node.shape) for node in (*graph.inputs, *graph.nodes)]
        self._largest = max(2**bits for bits in range(54) if _within_limit(counts, 2**bits) or not bits)

        holes: dict[str, tuple[int, Any]] = {}

        def size_text(size: sizes.Size) -> str:
            if not sizes.is_known(size):
                return "-1"
            return f"{_MARK}{holes.setdefault(str(size), (len(holes), size))[0]}{_MARK}"

        pieces = graph.written(size_text).encode().split(_MARK.encode())
        self._holes: list[Any] = [int(size.name) if size.name else size for _, size in holes.values()]
        # With an empty text in front, `_in_order` gives a tuple even where there is no hole.
        self._texts = [b"", *pieces[::2]]
        places = (len(self._texts) + int(hole) for hole in pieces[1::2])
        self._in_order = itemgetter(0, 1, *chain.from_iterable(zip(places, count(2))))

    def fill(self, given: Shape) -> bytes | None:
        def value_of(name: str) -> int:
            return int(given[int(name)])

        if max(given) > self._largest:
            return None
        for place, size in self._checks:
            if sizes.evaluate(size, value_of) != given[place]:
                return None
        numbers = [
            b"%d" % (given[hole] if type(hole) is int else hole.evaluate(value_of)) for hole in self._holes
        ]
        return b"".join(self._in_order(self._texts + numbers))


def _special_sizes(formats: Sequence[str]) -> Shape:
    return _SPECIAL_SIZES_IN_BLOCKS if FRACTAL_NZ in formats else _SPECIAL_SIZES


def _within_limit(counts: Sequence[Any], largest: int) -> bool:
    known = [each for each in counts if sizes.is_known(each)]
    return (
        len(known) == len(counts)
        and max(sizes.evaluate(n, lambda name: largest) for n in known) <= MAX_ELEMENTS
    )


# A template; or the first request's sizes and reply, which a template must reproduce; or None, for neither.
_entries: dict[tuple[Any, ...], _Template | tuple[Shape, bytes] | None] = {}


def reply(cell: Op, document: Json, options: Options) -> bytes:
    """What `expand_request` gives, to the byte, in UTF-8, for a document that fits its schema."""
    key, given = _key(cell, document, options)
    entry = _entries.get(key)
    if isinstance(entry, _Template) and (filled := entry.fill(given)):
        return filled
    request = read(document)
    if type(entry) is tuple:
        template = _entries[key] = _trusted_template(cell, request, options, given, *entry)
        if template and (filled := template.fill(given)):
            return filled
    text = expand_request(cell, request, options)[1].to_json().encode()
    # Only built-in ops: nothing says that a plugin's gives the same graph twice.
    if key and key not in _entries and catalogue.is_builtin(cell) and len(text) <= _MAX_REPLY_BYTES:
        if len(_entries) >= MAX_ENTRIES:
            _entries.clear()
        _entries[key] = given, text
    return text


def _key(cell: Op, document: Json, options: Options) -> tuple[tuple[Any, ...], Shape]:
    """All that counts but the sizes, or () for a request that is not to be cached; and the sizes."""
    info = document.get("expand_info", document)
    inputs, outputs = info.get("input_desc") or [], info.get("output_desc") or []
    inputs = flatten(inputs) if info is document else inputs
    tensors = inputs + outputs
    # A backward graph's outputs are not those of `output_desc`, so a template could not check it.
    if not (inputs and len(tensors) <= _MAX_TENSORS) or cell.attrs or (options.backward and outputs):
        return (), ()
    formats = tuple(map(dict.get, tensors, repeat("format")))
    special, details = _SPECIAL_SIZES, None
    if "value" in inputs[-1] or not _USUAL_FORMATS.issuperset(formats):
        special = _special_sizes([canonical(each or "") for each in formats])
        details = [(each.get("value"), is_padded(each)) for each in tensors]
    try:
        settings = orjson.dumps((info["process"], info is document, info.get("attr"), formats, details))
    except orjson.JSONEncodeError:
        return (), ()
    if len(settings) > _MAX_KEY_BYTES:
        return (), ()
    all_shapes = list(map(_shape, tensors))
    given = (*special, *chain.from_iterable(all_shapes))
    if given.count(UNKNOWN) > 1 and any("symbolic_shape" in each for each in tensors):
        return (), ()
    pattern = (len(inputs), *map(_dtype, tensors), *map(len, all_shapes), *map(given.index, given))
    return (cell, cell.forced_dtype, options, Primitive.revision, settings, pattern), given


def _trusted_template(
    cell: Op, request: Request, options: Options, given: Shape, first_given: Shape, first_reply: bytes
) -> _Template | None:
    try:
        template = _Template(cell, request, options, given)
    except (sizes.Inconclusive, ExpanderError):
        return None
    return template if template.fill(first_given) == first_reply else None
