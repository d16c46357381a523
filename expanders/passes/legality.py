"""What the passes need to know of a target."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Lowering, Primitive
from expanders.support.errors import ExpanderError


class Objection:
    """Why a node cannot stay: the rules that may spell it another way, and what to raise if none does."""

    def __init__(
        self, rules: Sequence[Lowering] = (), error: ExpanderError | None = None, is_missing: bool = False
    ) -> None:
        self.rules = rules
        self.error = error
        # The target lacks the primitive altogether.
        self.is_missing = is_missing


class Legality:
    """A set of primitives by name. A subclass may object to single nodes as well."""

    # Primitives whose every node is taken. Stating them only saves asking.
    unconditional: frozenset[Primitive] = frozenset()

    def __init__(self, name: str, primitives: frozenset[str]) -> None:
        self.name = name
        self.primitives = primitives

    def has(self, primitive: Primitive) -> bool:
        return primitive.name in self.primitives

    def objection(self, node: Node) -> Objection | None:
        return None if self.has(node.primitive) else Objection(node.primitive.lowerings, is_missing=True)

    def takes(self, graph: Graph) -> bool:
        taken = self.unconditional
        for node in graph.nodes:  # noqa: SIM110
            if node.primitive not in taken and self.objection(node):
                return False
        return True
