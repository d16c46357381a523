"""The limits of a target, or of one entry in its list, and whether a node is within them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from expanders import primitives as p
from expanders.ir import shapes
from expanders.ir.dtypes import in_order
from expanders.ir.node import Attrs, Node
from expanders.ir.shapes import UNKNOWN_RANK, Shape


class Facts(NamedTuple):
    """What limits are held against, of one node."""

    tensors: Sequence[Node]
    attrs: Attrs
    # The shapes that it broadcasts together.
    broadcast: Sequence[Shape]
    # The axes that it reduces, if it is a reduction. None at all means every axis of its first tensor.
    axes: int | Sequence[int]
    # Of an ONNX node: each attr with its value, and each input and output with each word that is true of it.
    traits: Collection[tuple[str, Any]] = ()


def facts_of(node: Node, has_scalars: bool = False) -> Facts:
    """In a composite graph a scalar is a vector of one element. `has_scalars` is for other formats."""
    primitive, attrs = node.primitive, {**node.notes, **node.attrs}
    if primitive in (p.MatMul, p.BatchMatMul):
        broadcast = [each.shape[:-2] for each in node.operands]
    elif primitive.elementwise or primitive in (p.Assign, p.InplaceAssign):
        operands = node.operands[:2] if primitive is p.InplaceAssign else node.operands
        broadcast = [
            x.shape if has_scalars else shapes.stored(x.shape) for x in operands if not x.is_constant
        ]
    else:
        broadcast = []
    return Facts((*node.operands, *node.results), attrs, broadcast, attrs.get("axis", ()))


class Limits(NamedTuple):
    """None is no limit. `dtypes` and `max_rank` hold for every tensor that a node reads or gives."""

    dtypes: frozenset[str] | None = None
    max_rank: int | None = None
    # "numpy", "same-rank" or "none". A constant operand is always allowed.
    broadcast: str = "numpy"
    # Attrs, each with the value that it, or each element of it, must have.
    only: tuple[tuple[str, Any], ...] = ()
    # How many axes a reduction takes at once.
    max_axes: int | None = None
    # Traits that a node must not have.
    never: tuple[tuple[str, Any], ...] = ()

    def within(self, outer: Limits) -> Limits:
        """An entry's limits together with its target's."""
        sets = [each.dtypes for each in (self, outer) if each.dtypes is not None]
        ranks = [each.max_rank for each in (self, outer) if each.max_rank is not None]
        return self._replace(
            dtypes=frozenset.intersection(*sets) if sets else None,
            max_rank=min(ranks, default=None),
            broadcast=outer.broadcast,
        )

    def broken_by(self, node: Node) -> tuple[str, str] | None:
        """For a node of a composite graph as it is written, where one unknown size looks like another."""
        facts = facts_of(node)
        written = [shape and shapes.on_wire(shape) for shape in facts.broadcast]
        return self.broken_by_facts(facts._replace(broadcast=written))

    def broken_by_facts(self, node: Facts) -> tuple[str, str] | None:
        """The first limit that the node breaks: its key, and what it asks for, in words."""
        if broken := self.broken_by_types(node.tensors):
            return broken
        if self.max_axes is not None and (count := _axes_reduced(node)) > self.max_axes:
            return "max_axes", f"over at most {self.max_axes} of its axes at once, got {count}"
        for name, wanted in self.only:
            if not has_value(node.attrs.get(name), wanted):
                return "only", f"only with {name} {_shown(wanted)}, got {_shown(node.attrs.get(name))}"
        for name, trait in self.never:
            if (name, trait) in node.traits:
                return "never", f"never with {name} {trait}"
        if self.broadcast != "numpy" and node.broadcast:
            first, *others = node.broadcast
            is_none = self.broadcast == "none"
            if not all(shapes.same(first, each) if is_none else len(first) == len(each) for each in others):
                listed = " and ".join(str(list(each)) for each in node.broadcast)
                return "broadcast", f"only on operands of one {'shape' if is_none else 'rank'}, got {listed}"
        return None

    def broken_by_types(self, tensors: Sequence[Node]) -> tuple[str, str] | None:
        for tensor in tensors if self.dtypes is not None else ():
            if tensor.dtype not in (self.dtypes or ()):
                allowed = ", ".join(in_order(self.dtypes or frozenset())) or "no dtype"
                return "dtypes", f"only in {allowed}, got {tensor.dtype}"
        for tensor in tensors if self.max_rank is not None else ():
            if tensor.shape == UNKNOWN_RANK or len(tensor.shape) > (self.max_rank or 0):
                rank = "an unknown rank" if tensor.shape == UNKNOWN_RANK else len(tensor.shape)
                return "max_rank", f"only up to rank {self.max_rank}, got {rank}"
        return None


NO_LIMITS = Limits()


def _axes_reduced(node: Facts) -> int:
    shape = node.tensors[0].shape
    every = shapes.MAX_RANK if shape == UNKNOWN_RANK else len(shape)
    return 1 if isinstance(node.axes, int) else len(node.axes) or every


def has_value(value: Any, wanted: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return tuple(value) == wanted if isinstance(wanted, tuple) else all(each == wanted for each in value)
    if isinstance(wanted, tuple):
        return all(has_value(value, each) for each in wanted)
    return isinstance(value, (int, float, str)) and value == wanted


def _shown(value: Any) -> str:
    return (
        str(value).lower() if isinstance(value, bool) else str(list(value) if type(value) is tuple else value)
    )
