"""The limits of a target, or of one entry in its list, and whether a node is within them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from expanders import primitives as p
from expanders.ir import shapes
from expanders.ir.dtypes import in_order
from expanders.ir.node import Node
from expanders.ir.shapes import UNKNOWN_RANK, Shape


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
        """The first limit that the node breaks: its key, and what it asks for, in words."""
        tensors = (*node.operands, *node.results)
        if broken := self.broken_by_types(tensors):
            return broken
        if self.max_axes is not None and (count := _axes_reduced(node)) > self.max_axes:
            return "max_axes", f"over at most {self.max_axes} of its axes at once, got {count}"
        for name, wanted in self.only:
            if not has_value(node, name, wanted):
                return "only", f"only with {name} {_shown(wanted)}, got {_shown(node.attrs.get(name))}"
        if self.broadcast != "numpy" and (found := broadcast_shapes(node)):
            first, *others = found
            if self.broadcast == "none" and not all(shapes.same(first, each) for each in others):
                return "broadcast", f"only on operands of one shape, got {_listed(node.operands)}"
            if any(len(each) != len(first) for each in others):
                return "broadcast", f"only on operands of one rank, got {_listed(node.operands)}"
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


def _axes_reduced(node: Node) -> int:
    """An empty `axis` means every axis."""
    axis, shape = node.attrs.get("axis", node.notes.get("axis", ())), node.operands[0].shape
    return (
        1
        if isinstance(axis, int)
        else len(axis) or (shapes.MAX_RANK if shape == UNKNOWN_RANK else len(shape))
    )


def broadcast_shapes(node: Node) -> list[Shape]:
    """The shapes that the node broadcasts together."""
    primitive = node.primitive
    if primitive in (p.MatMul, p.BatchMatMul):
        return [each.shape[:-2] for each in node.operands]
    if not (primitive.elementwise or primitive in (p.Assign, p.InplaceAssign)):
        return []
    operands = node.operands[:2] if primitive is p.InplaceAssign else node.operands
    return [shapes.stored(each.shape) for each in operands if not each.is_constant]


def has_value(node: Node, name: str, wanted: Any) -> bool:
    value = node.attrs.get(name, node.notes.get(name))
    if isinstance(value, (tuple, list)):
        return tuple(value) == wanted if isinstance(wanted, tuple) else all(each == wanted for each in value)
    return bool(value == wanted or (value,) == wanted)


def _shown(value: Any) -> str:
    return (
        str(value).lower() if isinstance(value, bool) else str(list(value) if type(value) is tuple else value)
    )


def _listed(tensors: Sequence[Node]) -> str:
    return " and ".join(str(list(shapes.stored(each.shape))) for each in tensors if not each.is_constant)
