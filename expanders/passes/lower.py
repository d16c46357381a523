"""Lowering: each node that a target will not take is replaced by steps that it will, by the shortest route.

Each rule for a node is traced on its own. Its steps may need lowering in turn, so the nodes and their rules
form an and-or graph, which may have circles. Costs are relaxed over it until they settle.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence
from math import frexp, inf, isfinite, ldexp
from typing import Any, Callable

from expanders import primitives as p
from expanders.ir import dtypes
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph, built
from expanders.ir.primitive import Lowering
from expanders.ir.rewrite import inline, rewrite
from expanders.ir.tensor import Tensor, full
from expanders.ir.whole import WholeOp
from expanders.passes.legality import Objection, TargetLike
from expanders.support.errors import Declined, ExpanderError, InvalidDefinition, blame_plugin

# Rules can go on making nodes of new shapes for ever. No real route is half this deep.
_DEEPEST = 12
_MOST_SUGGESTED = 6
# Of a normal number, as frexp counts.
_LOWEST_EXPONENT = {"float16": -13, "bfloat16": -125, "float32": -125}


OnRefusal = Callable[[Tensor, ExpanderError], object]


def lower(graph: Graph, target: TargetLike, on_refusal: OnRefusal | None = None) -> Graph:
    """A node with no route raises, unless `on_refusal` is given: that is told of it, and the node is kept."""
    return rewrite(graph, _Router(target, on_refusal))


class _Task:
    """A node to be lowered, standing for all nodes with its primitive, attrs, and operands' types."""

    def __init__(self, node: Tensor, objection: Objection, depth: int) -> None:
        self.node, self.objection, self.depth = node, objection, depth
        self.routes: list[_Route] = []
        self.best: _Route | None = None
        self.cost = inf
        self.failure = objection.error


class _Route:
    """One rule's steps, and the task for each step that the target will not take."""

    def __init__(self, steps: Graph, tasks: dict[Tensor, _Task]) -> None:
        self.steps, self.tasks = steps, tasks

    def cost(self) -> float:
        return len(self.steps.nodes) - len(self.tasks) + sum(task.cost for task in self.tasks.values())

    def follow(self, operands: Sequence[Tensor]) -> Tensor:
        def rule(step: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
            best = self.tasks[step].best if step in self.tasks else None
            return best.follow(operands) if best else _merged(step, operands)

        return inline(self.steps, operands, rule)[0][0]


def _merged(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
    """Routes often begin or end with a Reshape, and two in a row are one."""
    is_second = node.primitive is p.Reshape and operands[0].primitive is p.Reshape
    return p.Reshape(*operands, **node.attrs) if is_second and node.operands[0].op != "Reshape" else None


class _Router:
    def __init__(self, target: TargetLike, on_refusal: OnRefusal | None) -> None:
        self._target, self._on_refusal = target, on_refusal
        self._tasks: dict[tuple[Any, ...], _Task] = {}
        self._unexplored: deque[_Task] = deque()

    def __call__(self, node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
        task = self._task_for(node, 0)
        if task is None:
            return _merged(node, operands)
        if isinstance(node.primitive, WholeOp) and not node.primitive.has_effect:
            return inline(node.primitive.body, operands, self)[0]
        if self._unexplored:
            self._solve()
        if task.best:
            return task.best.follow(operands)
        if self._on_refusal is None:
            raise self._refusal(task)
        self._on_refusal(node, self._refusal(task))
        return None

    def _task_for(self, node: Tensor, depth: int) -> _Task | None:
        objection = self._target.objection(node)
        if objection is None:
            return None
        types = [
            (each.shape, each.dtype, each.format, each.value, each.is_constant) for each in node.operands
        ]
        # A target may have rules of its own for some nodes of a primitive that it lacks.
        key = (node.primitive.key, objection.is_missing, *types, *node.attrs.items())
        task = self._tasks.get(key)
        if task is None:
            task = self._tasks[key] = _Task(node, objection, depth)
            self._unexplored.append(task)
        return task

    def _solve(self) -> None:
        tasks = []
        while self._unexplored:
            tasks.append(task := self._unexplored.popleft())
            if task.depth < _DEEPEST:
                self._explore(task)
        changed = True
        while changed:
            changed = False
            for task in reversed(tasks):
                for route in task.routes:
                    if (cost := route.cost()) < task.cost:
                        task.best, task.cost, changed = route, cost, True

    def _explore(self, task: _Task) -> None:
        listed = self._target.primitives
        # Last first, so that a plugin's rule wins a tie.
        traced = [steps for rule in reversed(task.objection.rules) if (steps := _trace(rule, task, listed))]
        for steps in sorted(traced, key=lambda steps: len(steps.nodes)):
            if any(not route.tasks for route in task.routes):
                break
            tasks = {step: self._task_for(step, task.depth + 1) for step in steps.nodes}
            task.routes.append(_Route(steps, {step: each for step, each in tasks.items() if each}))

    def _refusal(self, root: _Task) -> ExpanderError:
        tasks = [root]
        for task in tasks:
            below = (each for route in task.routes for each in route.tasks.values() if each.best is None)
            tasks += [each for each in dict.fromkeys(below) if each not in tasks]
        # Where no primitive could help, or one step fails for a reason of its own, that is the reason.
        for task in tasks:
            if task.failure and (task is root or _is_unblocked(root, tasks, [task])):
                return task.failure
        node, name = root.node, self._target.name
        missing = dict.fromkeys(task.node.op for task in tasks if task.objection.is_missing)
        missing.pop(p.Fill.name, None)
        helpful = [
            each for each in missing if _is_unblocked(root, tasks, [t for t in tasks if t.node.op == each])
        ]
        failures = [task.failure for task in tasks if task.failure]
        if failures and not helpful:
            return failures[0]
        what = f"the constant {node.value}" if node.primitive is p.Fill else node.op
        dtype = node.operands[-1].dtype if node.operands else node.dtype
        advice = " or ".join(helpful[:_MOST_SUGGESTED]) or ", ".join(sorted(missing))
        return Declined(
            f"target {name} does not take {what} of {dtype}, and no lowering rule ends inside the target"
            + (f"; adding {'' if helpful else 'some of '}{advice} would unblock it" if advice else "")
        )


def _is_unblocked(root: _Task, stuck: Sequence[_Task], given: Collection[_Task]) -> bool:
    """Whether the root would have a route if the tasks given were solved."""
    solved, count = set(given), 0
    while len(solved) > count:
        count = len(solved)
        for task in stuck:
            if any(
                all(each.best or each in solved for each in route.tasks.values()) for route in task.routes
            ):
                solved.add(task)
    return root in solved


def _trace(rule: Lowering, task: _Task, listed: frozenset[str]) -> Graph | None:
    node = task.node
    inputs = [Tensor(each.shape, each.dtype, each.format) for each in node.operands]
    attrs = node.primitive.own(node.attrs) if node.primitive.is_builtin else node.attrs
    with Builder("float64" if node.dtype == "float64" else "float32", listed=listed) as builder:
        try:
            # A rule may choose its steps by a constant's value.
            operands = [
                new if old.value is None else full(old.shape, _value_for(rule, old), old.dtype)
                for old, new in zip(node.operands, inputs)
            ]
            if not rule.exact:
                operands = [x.floating() if x.dtype in dtypes.HALVES else x for x in operands]
            result = rule.apply(*operands, **attrs)
            if result is None:
                return None
            result = _as_result(result, node)
        except Exception as error:
            if isinstance(error, InvalidDefinition) or not isinstance(error, ExpanderError):
                blame_plugin(error)
                raise
            if isinstance(error, Declined):
                task.failure = task.failure or error
            return None
    return built(builder, inputs, [result])


def _value_for(rule: Lowering, constant: Tensor) -> Any:
    """A rule that computes with a constant must see it as a kernel would: rounded to its dtype."""
    value, dtype = constant.value, constant.dtype
    if rule.exact or dtype not in _LOWEST_EXPONENT or type(value) is not float or not isfinite(value):
        return value
    last_place = max(frexp(value)[1], _LOWEST_EXPONENT[dtype]) - dtypes.SIGNIFICAND_BITS[dtype]
    return ldexp(round(ldexp(value, -last_place)), last_place)


def _as_result(result: Any, node: Tensor) -> Tensor:
    from_half = isinstance(result, Tensor) and node.dtype in dtypes.HALVES and result.dtype == "float32"
    if not (from_half or (isinstance(result, Tensor) and result.dtype == node.dtype)):
        raise InvalidDefinition(
            f"a lowering rule of {node.op} must give a {node.dtype} tensor, got {result!r}"
        )
    tensor: Tensor = result.astype(node.dtype)
    # A rule that drops an operand, as x^0 does, may drop its part of the shape.
    is_whole = (tensor.shape or (1,)) == (node.shape or (1,))
    return tensor if is_whole else tensor.broadcast_to(node.shape)
