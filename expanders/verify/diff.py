"""Where two graphs differ as written: in their JSON, in their interfaces, and in their steps."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from expanders.expansion.names import tensors_of, unused
from expanders.ir import formats, shapes
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.text import graph_lines, type_text
from expanders.support.errors import brief

_MOST_LINES = 24
# difflib can take quadratic time, so it sees only this many steps from where the graphs part.
_WINDOW = 1000

# A node of the new graph, and the node of the old one that it stands for.
Pairs = dict[Node, Node]


def json_difference(a: Any, b: Any) -> str | None:
    """The first place where two JSON values differ, whatever their key order."""
    pending = [("$", a, b)]
    while pending:
        path, a, b = pending.pop()
        if isinstance(a, dict) and isinstance(b, dict):
            if a.keys() != b.keys():
                return f"{path}: only one has the key {min(a.keys() ^ b.keys())}"
            pending += [(f"{path}.{key}", a[key], b[key]) for key in reversed(a)]
        elif isinstance(a, list) and isinstance(b, list):
            if len(a) != len(b):
                return f"{path}: {len(a)} and {len(b)} items"
            pending += [(f"{path}[{index}]", a[index], b[index]) for index in reversed(range(len(a)))]
        elif a != b or isinstance(a, bool) != isinstance(b, bool):
            return f"{path}: {brief(a)} and {brief(b)}"
    return None


def interface_differences(a: Graph, b: Graph) -> Iterator[str]:
    for side, first, second in (("input", a.inputs, b.inputs), ("output", a.outputs, b.outputs)):
        if len(first) != len(second):
            yield f"{len(first)} and {len(second)} {side}s"
            continue
        for position, pair in enumerate(zip(first, second)):
            if _storage(pair[0]) != _storage(pair[1]):
                yield f"{side} {position} is {type_text(pair[0])} and {type_text(pair[1])}"


def _storage(node: Node) -> tuple[object, ...]:
    # DefaultFormat, ND and NCHW are three names for one layout. NHWC is another, for a tensor with such axes.
    is_channels_last = node.format in formats.CHANNELS_LAST and len(node.shape) > 2
    is_usual = node.format in formats.PLAIN and not is_channels_last
    return shapes.stored(node.shape), node.dtype, None if is_usual else node.format


def lines(old: Graph, new: Graph, old_name: str, new_name: str) -> list[str]:
    """The lines in which the text forms differ, however tensors are numbered and steps are ordered.

    It renames the new graph's tensors after their counterparts in the old one.
    """
    pairs: Pairs = dict(zip(new.inputs, old.inputs))
    _pair_equal_values(old, new, pairs)
    _pair_similar_steps(old, new, pairs)
    _pair_equal_values(old, new, pairs)
    taken = {node.name for node in tensors_of(old)}
    for node in tensors_of(new):
        node.name = pairs[node].name if node in pairs else unused(node.name, taken)
    changes = list(_changes(graph_lines(old), graph_lines(new)))
    if len(changes) > _MOST_LINES:
        changes[_MOST_LINES:] = [f"and {len(changes) - _MOST_LINES} more lines"]
    return [f"--- {old_name}", f"+++ {new_name}", *changes] if changes else []


def _step(node: Node) -> Hashable:
    return node.op, repr(node.attrs), *map(type_text, node.results)


def _unpaired(old: Graph, new: Graph, pairs: Pairs) -> tuple[list[Node], list[Node]]:
    paired = set(pairs.values())
    return [node for node in old.nodes if node not in paired], [
        node for node in new.nodes if node not in pairs
    ]


def _pair_equal_values(old: Graph, new: Graph, pairs: Pairs) -> None:
    def key(node: Node) -> Hashable:
        return _step(node), *(repr(x.value) if x.is_constant else pairs.get(x, x) for x in node.operands)

    olds, news = _unpaired(old, new, pairs)
    waiting = {key(node): node for node in reversed(olds)}
    for node in news:
        if (counterpart := waiting.pop(key(node), None)) is not None:
            pairs.update(zip(node.results, counterpart.results))


def _pair_similar_steps(old: Graph, new: Graph, pairs: Pairs) -> None:
    olds, news = _unpaired(old, new, pairs)
    while olds and news and _step(olds[-1]) == _step(news[-1]):
        pairs.update(zip(news.pop().results, olds.pop().results))
    matcher = SequenceMatcher(None, list(map(_step, olds[:_WINDOW])), list(map(_step, news[:_WINDOW])), False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        # Where steps replace others, the last of each gives the value that the rest of the graph reads.
        pairs.update(zip(reversed(news[new_start:new_end]), reversed(olds[old_start:old_end])))


def _changes(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """In the old graph's order. A line names its tensor, so one that has only moved is no change."""
    kept = set(old) & set(new)
    added = iter(new)
    for line in old:
        if line not in kept:
            yield f"-{line}"
            continue
        for other in added:
            if other in kept:
                break
            yield f"+{other}"
    yield from (f"+{line}" for line in added)
