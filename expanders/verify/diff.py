"""The lines in which two graphs' text forms differ, however tensors are numbered and steps ordered."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher

from expanders.expansion.names import tensors_of, unused
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.text import graph_lines, type_text

_MOST_LINES = 24
# difflib can take quadratic time, so it sees only this many steps from where the graphs part.
_WINDOW = 1000

# A node of the new graph, and the node of the old one that it stands for.
Pairs = dict[Node, Node]


def lines(old: Graph, new: Graph, old_name: str, new_name: str) -> list[str]:
    """Renames the new graph's tensors after their counterparts in the old one."""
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
