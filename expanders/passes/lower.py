"""Lowering: each node that a target will not take gives way to steps that it will, or is refused."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Callable

from expanders import primitives as p
from expanders.ir.graph import MAX_NODES, Graph, too_many_nodes
from expanders.ir.rewrite import rewrite
from expanders.ir.tensor import Tensor
from expanders.ir.whole import WholeOp
from expanders.passes.finalize import finalize
from expanders.passes.legality import Blocked, OnRefusal, TargetLike
from expanders.passes.routes import Router, Task, merged_reshapes
from expanders.primitives.products import fewest_unrolled
from expanders.support.errors import Declined, ExpanderError

# Sets of primitives, any one of which would give the whole graph a route.
Remedies = Sequence[Sequence[str]]


def lower(
    graph: Graph, target: TargetLike, on_refusal: OnRefusal | None = None, precision: str | None = None
) -> Graph:
    """A node with no route raises, unless `on_refusal` is given: that is told of it, and the node is kept.

    Under a `precision` of float16, rules do not widen their operands.
    """
    # Even to find the route of a large window takes a second.
    if not target.lists(p.Conv2D.name) and fewest_unrolled(graph.nodes) > MAX_NODES:
        raise too_many_nodes()
    return _lowered(graph, target, precision, on_refusal, partial(_remedies, graph, target, precision))


def _lowered(
    graph: Graph,
    target: TargetLike,
    precision: str | None,
    on_refusal: OnRefusal | None,
    advise: Callable[[list[Task]], Remedies],
) -> Graph:
    def refuse(tasks: dict[Tensor, Task]) -> None:
        stuck = {node: task for node, task in tasks.items() if task.best is None}
        remedies = advise(list(dict.fromkeys(stuck.values()))) if stuck else ()
        for node, task in stuck.items():
            error = _refusal(task, target, remedies)
            error.origin = node.origin
            if on_refusal is None:
                raise error
            on_refusal(node, error)

    router = Router(target, precision, is_final=False)
    tasks = _plan(graph.nodes, router)
    refuse(tasks)
    graph = _followed(graph, tasks)
    if not router.has_deferred:
        return graph
    # Each tensor past the target's rank now lies between two Reshapes, and goes when they are joined.
    graph = rewrite(graph, lambda node, xs: p.Reshape(*xs, **node.attrs) if _is_second(node, xs) else None)
    tasks = _plan(
        [node for node in graph.nodes if node.primitive is p.Reshape],
        Router(target, precision, is_final=True),
    )
    refuse(tasks)
    return _followed(graph, tasks) if tasks else graph


def _is_second(node: Tensor, operands: Sequence[Tensor]) -> bool:
    return node.primitive is p.Reshape and operands[0].primitive is p.Reshape


def _plan(nodes: Sequence[Tensor], router: Router) -> dict[Tensor, Task]:
    """The routes are known before any is followed, so a graph that would be too large is never built."""
    tasks, size = {}, len(nodes)
    for node in nodes:
        try:
            if task := router.solved(node):
                tasks[node] = task
                size += task.size - 1
            if size > MAX_NODES:
                raise too_many_nodes()
        except ExpanderError as error:
            error.origin = error.origin or node.origin
            raise
    return tasks


def _followed(graph: Graph, tasks: dict[Tensor, Task]) -> Graph:
    def rule(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
        best = tasks[node].best if node in tasks else None
        return best.follow(operands) if best else merged_reshapes(node, operands)

    return rewrite(graph, rule)


def _refusal(root: Task, target: TargetLike, remedies: Remedies) -> ExpanderError:
    tasks = _stuck_below([root])
    # Where the node, or one step on its way, fails for a reason of its own, that is the reason.
    failures = [task for task in tasks if task.failure]
    decisive = (task for task in failures if task is root or root in _solved_with(tasks, [task]))
    cause = next(decisive, failures[0] if failures and not remedies else None)
    node = root.node
    if cause and cause.failure:
        is_plain = type(cause.failure) is Declined
        return Blocked(cause.failure.reason, node.op, remedies) if is_plain else cause.failure
    what = f"the constant {node.value}" if node.primitive is p.Fill else node.op
    dtype = node.operands[-1].dtype if node.operands else node.dtype
    reason = (
        f"target {target.name} does not take {what} of {dtype}, and no lowering rule ends inside the target"
    )
    return Blocked(reason, node.op, remedies)


def _remedies(graph: Graph, target: TargetLike, precision: str | None, roots: list[Task]) -> Remedies:
    """The routes that were tried suggest what to add. Only lowering the graph with it shows that it helps."""
    tasks = _stuck_below(roots)
    missing = {task: target.name_of(task.node.op) for task in tasks if not target.lists(task.node.op)}
    names = [name for name in dict.fromkeys(missing.values()) if name != p.Fill.name]
    if any(isinstance(node.primitive, WholeOp) and node.primitive.is_opaque for node in graph.nodes):
        return []  # An earlier pass has refused a node, which no primitive will mend.

    def opens_routes(added: Collection[str]) -> bool:
        return _solved_with(tasks, [task for task in missing if missing[task] in added]).issuperset(roots)

    def unblocks(added: Sequence[str]) -> bool:
        larger = target.adding(added)
        try:
            lowered = _lowered(graph, larger, precision, None, lambda stuck: ())
            if larger.opset is None:
                finalize(lowered, larger)
        except Declined:
            return False
        return True

    if singles := [[name] for name in names if opens_routes([name]) and unblocks([name])]:
        return singles
    # Those found last are dropped first, which leaves the ones that the graph itself uses.
    needed = names
    for name in reversed(names) if opens_routes(names) else ():
        if opens_routes(others := [each for each in needed if each != name]):
            needed = others
    return [sorted(needed)] if needed[1:] and opens_routes(needed) and unblocks(needed) else []


def _stuck_below(roots: Iterable[Task]) -> list[Task]:
    tasks = list(roots)
    seen = set(tasks)
    for task in tasks:
        for each in (each for route in task.routes for each in route.tasks.values()):
            if each.best is None and each not in seen:
                seen.add(each)
                tasks.append(each)
    return tasks


def _solved_with(stuck: Sequence[Task], given: Collection[Task]) -> set[Task]:
    """The tasks that would have a route if those given had one."""
    solved, count = set(given), 0
    while len(solved) > count:
        count = len(solved)
        for task in reversed(stuck):
            if task not in solved and any(
                all(each.best or each in solved for each in route.tasks.values()) for route in task.routes
            ):
                solved.add(task)
    return solved
