"""What the passes ask of a target, and the answer that they get for a node that it will not take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from expanders.ir.node import Node
from expanders.ir.primitive import Lowering, Primitive
from expanders.support.errors import ExpanderError


class Objection:
    """Why a node cannot stay: the rules that may lower it, and what to raise if none does."""

    def __init__(
        self, rules: Sequence[Lowering] = (), error: ExpanderError | None = None, is_missing: bool = False
    ) -> None:
        self.rules = rules
        self.error = error
        # The target lacks the primitive altogether.
        self.is_missing = is_missing


class TargetLike(Protocol):
    """`targets.target.Target`, which lies above the passes."""

    name: str
    primitives: frozenset[str]
    float_dtype: str | None

    def has(self, primitive: Primitive) -> bool: ...

    def objection(self, node: Node) -> Objection | None: ...
