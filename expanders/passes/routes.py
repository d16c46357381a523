"""The cheapest route from each node that a target will not take to steps that it will.

Each rule for a node is traced on its own. Its steps may need lowering in turn, so the nodes and their rules
form an and-or graph, which may have circles. Costs are relaxed over it until they settle.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from math import frexp, inf, isfinite, ldexp
from typing import Any

from expanders import primitives as p
from expanders.ir import dtypes, shapes
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph, built
from expanders.ir.primitive import Lowering
from expanders.ir.rewrite import inline
from expanders.ir.tensor import Tensor, full
from expanders.ir.whole import WholeOp
from expanders.passes.legality import Objection, TargetLike
from expanders.support.errors import Declined, ExpanderError, InvalidDefinition, blame_plugin

# Rules can go on making nodes of new shapes for ever. No real route is half this deep, and where rules
# multiply the nodes as they go, the search ends half way.
_DEEPEST = 24
_MANY_TASKS = 2000
# What a rule that is a last resort costs besides its nodes.
_LAST_RESORT = 1000
# Of a normal number, as frexp counts.
_LOWEST_EXPONENT = {"float16": -13, "bfloat16": -125, "float32": -125}


class Task:
    """A node to be lowered, standing for all nodes with its primitive, attrs, and operands' types."""

    def __init__(self, node: Tensor, objection: Objection, depth: int) -> None:
        self.node, self.objection, self.depth = node, objection, depth
        self.routes: list[Route] = []
        self.best: Route | None = None
        self.cost = inf
        # How many nodes the best route makes, before equal ones are merged.
        self.size = 1
        self.failure = objection.error


class Route:
    """One rule's steps, and the task for each step that the target will not take."""

    def __init__(self, steps: Graph, tasks: dict[Tensor, Task], own_cost: int) -> None:
        self.steps, self.tasks, self._own_cost = steps, tasks, own_cost

    def cost(self) -> float:
        return self._own_cost + sum(task.cost - 1 for task in self.tasks.values())

    def size(self) -> int:
        return len(self.steps.nodes) + sum(task.size - 1 for task in self.tasks.values())

    def follow(self, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        def rule(step: Tensor, operands: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
            best = self.tasks[step].best if step in self.tasks else None
            return best.follow(operands) if best else merged_reshapes(step, operands)

        return inline(self.steps, operands, rule)[0]


def merged_reshapes(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
    """Routes often begin or end with a Reshape, and two in a row are one."""
    is_second = node.primitive is p.Reshape and operands[0].primitive is p.Reshape
    return p.Reshape(*operands, **node.attrs) if is_second and node.operands[0].op != "Reshape" else None


class Router:
    """Unless it `is_final`, it lets a node stand that the target objects to only if it is left at the end."""

    def __init__(self, target: TargetLike, precision: str | None, is_final: bool) -> None:
        self._target, self._is_final = target, is_final
        self._is_half = (precision or target.float_dtype) == "float16"
        self._tasks: dict[tuple[Any, ...], Task] = {}
        self._unexplored: deque[Task] = deque()
        self.has_deferred = False

    def solved(self, node: Tensor) -> Task | None:
        """None if the node may stay."""
        task = self._task_for(node, 0)
        if self._unexplored:
            self._solve()
        return task

    def _task_for(self, node: Tensor, depth: int) -> Task | None:
        objection = self._target.objection(node)
        if objection is None:
            return None
        if objection.can_wait and not self._is_final:
            self.has_deferred = True
            return None
        types = [
            (each.shape, each.dtype, each.format, each.value, each.is_constant) for each in node.operands
        ]
        kind = node.primitive if isinstance(node.primitive, WholeOp) else node.primitive.key
        # A target may have rules of its own for some nodes of a primitive that it lacks.
        key = (kind, objection.is_missing, *types, *node.attrs.items())
        task = self._tasks.get(key)
        if task is None:
            task = self._tasks[key] = Task(node, objection, depth)
            self._unexplored.append(task)
        return task

    def _solve(self) -> None:
        tasks = []
        while self._unexplored:
            tasks.append(task := self._unexplored.popleft())
            if task.depth < (_DEEPEST if len(tasks) < _MANY_TASKS else _DEEPEST // 2):
                self._explore(task)
        changed = True
        while changed:
            changed = False
            for task in reversed(tasks):
                for route in task.routes:
                    if (cost := route.cost()) < task.cost:
                        task.best, task.cost, task.size, changed = route, cost, route.size(), True

    def _explore(self, task: Task) -> None:
        for cost, steps in sorted(self._traced(task), key=lambda pair: pair[0]):
            if any(not route.tasks for route in task.routes):
                break
            tasks = {step: self._task_for(step, task.depth + 1) for step in steps.nodes}
            task.routes.append(Route(steps, {step: each for step, each in tasks.items() if each}, cost))

    def _traced(self, task: Task) -> Iterator[tuple[int, Graph]]:
        primitive, target = task.node.primitive, self._target
        is_whole = isinstance(primitive, WholeOp) and not primitive.has_effect
        # Last first, so that a plugin's rule wins a tie.
        for rule in [None] if is_whole else reversed(task.objection.rules):
            try:
                if steps := self._trace(rule, task.node) if rule else primitive.body:
                    steps = target.in_its_dtypes(steps)
                    yield len(steps.nodes) + int(_LAST_RESORT * rule.last_resort if rule else 0), steps
            except Exception as error:
                if isinstance(error, InvalidDefinition) or not isinstance(error, ExpanderError):
                    blame_plugin(error)
                    raise
                if isinstance(error, Declined):
                    task.failure = task.failure or error

    def _trace(self, rule: Lowering, node: Tensor) -> Graph | None:
        inputs = [Tensor(each.shape, each.dtype, each.format) for each in node.operands]
        attrs = node.primitive.own(node.attrs) if node.primitive.is_builtin else node.attrs
        is_half = self._is_half and {x.dtype for x in (node, *node.operands)} & dtypes.INEXACT <= {"float16"}
        working = "float16" if is_half else "float64" if node.dtype == "float64" else "float32"
        with Builder(working, listed=self._target.listed) as builder:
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
    is_whole = shapes.same(shapes.stored(tensor.shape), shapes.stored(node.shape))
    return tensor if is_whole else tensor.broadcast_to(node.shape)
