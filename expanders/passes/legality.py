"""What the passes ask of a target, and the answers that they get for a node that it will not take."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Callable, Protocol

from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Lowering, Primitive
from expanders.ir.tensor import Tensor
from expanders.support.errors import Declined, ExpanderError

_MOST_SUGGESTED = 6

# Is told of a node that cannot be given to the target, which then stays as it is.
OnRefusal = Callable[[Tensor, ExpanderError], object]


class Objection:
    """Why a node cannot stay: the rules that may lower it, and what to raise if none does."""

    def __init__(
        self,
        rules: Sequence[Lowering] = (),
        error: ExpanderError | None = None,
        is_missing: bool = False,
        can_wait: bool = False,
    ) -> None:
        self.rules = rules
        self.error = error
        # The target lacks the primitive altogether.
        self.is_missing = is_missing
        # The node is a Reshape that lowering the nodes around it may cancel.
        self.can_wait = can_wait


class Blocked(Declined):
    """A node of `op` has no route. Adding any one of the sets in `remedies` gives the whole graph one."""

    def __init__(self, reason: str, op: str = "", remedies: Sequence[Sequence[str]] = ()) -> None:
        advice = " or ".join(" and ".join(each) for each in remedies[:_MOST_SUGGESTED])
        super().__init__(f"{reason}; adding {advice} would unblock it" if advice else reason)
        self.cause, self.op, self.remedies = reason, op, remedies


class TargetLike(Protocol):
    """`targets.target.Target`, which lies above the passes."""

    name: str
    primitives: frozenset[str]
    listed: frozenset[str]
    opset: int | None
    float_dtype: str | None

    @property
    def writes_inputs(self) -> bool: ...

    def has(self, primitive: Primitive) -> bool: ...

    def name_of(self, name: str) -> str: ...

    def lists(self, name: str) -> bool: ...

    def objection(self, node: Node) -> Objection | None: ...

    def in_its_dtypes(self, graph: Graph) -> Graph: ...

    def adding(self, names: Iterable[str]) -> TargetLike: ...
