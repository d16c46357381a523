"""Builder: the graph under construction, to which primitives add their nodes."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, Callable, TypeVar

from expanders.ir.node import Node

AnyNode = TypeVar("AnyNode", bound=Node)

_current: ContextVar[Builder] = ContextVar("graph being built")
current = _current.get


def is_building() -> bool:
    return _current.get(None) is not None


class Builder:
    """Within `with Builder():`, operations on tensors add to this graph, each distinct node once."""

    __slots__ = (
        "_token",
        "declared_dtypes",
        "derivatives",
        "float_dtype",
        "known",
        "listed",
        "nodes",
        "process",
        "sees_storage",
        "stands_for",
        "variables",
        "writes",
    )

    def __init__(
        self,
        float_dtype: str = "float32",
        process: str = "",
        sees_storage: bool = True,
        listed: frozenset[str] = frozenset(),
    ) -> None:
        self.float_dtype = float_dtype
        self.process = process
        # A pass works on axes as they are stored. An op means logical ones, which some formats hide.
        self.sees_storage = sees_storage
        # The names that the target lists. An op among them stays one node.
        self.listed = listed
        # Such a node -> the traced results whose place it is to take.
        self.stands_for: dict[Any, Any] = {}
        self.nodes: list[Any] = []
        self.known: dict[tuple[Any, ...], Any] = {}
        # A tensor that an op was handed -> the input that it stands for, and that its `assign` writes.
        self.variables: dict[Any, Any] = {}
        # An input -> its value once the graph has run.
        self.writes: dict[Any, Any] = {}
        # A result -> the arguments, rule and elementwiseness that `with_derivative` was given.
        self.derivatives: dict[Any, tuple[tuple[Any, ...], Callable[..., Any], bool]] = {}
        # An inner op's result -> the dtype that the op declares for it.
        self.declared_dtypes: dict[Any, str] = {}

    def __enter__(self) -> Builder:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)


def with_derivative(
    x: AnyNode | tuple[AnyNode, ...], y: AnyNode, rule: Callable[..., Any], elementwise: bool = True
) -> AnyNode:
    """`y`, a function of `x` alone, to be differentiated by `rule(x, y, dy)` and not step by step.

    The rule gives x's gradient, or None. With a tuple for `x` it takes each, and gives a gradient for each.
    """
    arguments = x if isinstance(x, tuple) else (x,)
    if y.primitive is not None and y not in set(arguments):
        current().derivatives[y] = arguments, rule, elementwise
    return y
