"""Type inference: from the sizes of a model's inputs, each node's types and, where they follow, its values.

Only what is derived here is believed. Exporters give one name to sizes that differ, and leave `value_info`
that is stale, so each free size of an input gets a name of its own, and `value_info` only gives the dtype
of an op that nothing is known of.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any, Callable, NamedTuple

from expanders.ir import dtypes, shapes, sizes
from expanders.ir.arrays import Data, numpy_dtype
from expanders.ir.builder import Builder, current
from expanders.ir.graph import MAX_NODES, Graph, reachable
from expanders.ir.node import TensorType
from expanders.ir.rewrite import inline, rewrite
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.adapting import Unsupported
from expanders.onnx.functions import Functions
from expanders.onnx.nodes import OnnxOp
from expanders.onnx.protos import STANDARD
from expanders.passes.fold import MAX_GROWTH, could_fold, results_of
from expanders.primitives.constants import Constant, Introduce, array_of
from expanders.support.errors import Declined, InvalidSetting, brief, cut

# In the name of a size that the model names like an earlier one.
NAMESAKE = "#"
# A longer expression for a size gets a name, which is also the cheaper to read when the model runs.
_LONGEST_SIZE = 60
# Calls that stay are looked into for their types only up to this many nodes in all.
_MOST_TRACED = 100_000


class FixedSizes(NamedTuple):
    """What the user says of the inputs: sizes by their names, and whole shapes by the inputs' names."""

    dims: Mapping[str, int] = {}
    shapes: Mapping[str, Sequence[int]] = {}


class Inputs:
    """A model's inputs with their sizes, each a number or a name."""

    def __init__(self, declared: Sequence[Tensor], fixed: FixedSizes) -> None:
        _check(declared, fixed)
        # For each size that is still free: its name in the model, and the option that would fix it.
        self.labels: dict[Any, str] = {}
        self.options: dict[Any, str] = {}
        self._taken: dict[str, int] = {}
        self.tensors = [self._sized(each, fixed) for each in declared]

    def _sized(self, declared: Tensor, fixed: FixedSizes) -> Tensor:
        name, dims = declared.name, declared.notes["dims"]
        if name in fixed.shapes:
            shape = tuple(fixed.shapes[name])
        elif dims is None:
            shape = shapes.named(UNKNOWN_RANK)
            self.options[name] = f"--input-shape {name}=N,..."
        else:
            known = [fixed.dims.get(dim, dim) for dim in dims]
            whole = f"--input-shape {name}={','.join(str(dim) if type(dim) is int else 'N' for dim in known)}"
            shape = tuple(dim if type(dim) is int else self._free(str(dim), name, whole) for dim in known)
        tensor = Tensor(shapes.within_limits(shape), declared.dtype)
        tensor.name, tensor.notes = name, declared.notes
        return tensor

    def _free(self, label: str, owner: str, whole: str) -> Any:
        stem = re.sub(r"\W+", "_", cut(label or owner))
        self._taken[stem] = self._taken.get(stem, 0) + 1
        size = sizes.named(stem if self._taken[stem] == 1 else f"{stem}{NAMESAKE}{self._taken[stem]}")
        self.labels[sizes.key(size)] = label
        self.options[sizes.key(size)] = f"--dim {label}=N" if label else whole
        return size


def _check(declared: Sequence[Tensor], fixed: FixedSizes) -> None:
    by_name = {each.name: each.notes["dims"] for each in declared}
    labels = {dim: None for dims in by_name.values() for dim in dims or () if dim and isinstance(dim, str)}
    for option, given, known in (("--dim", fixed.dims, labels), ("--input-shape", fixed.shapes, by_name)):
        for name in given:
            if name not in known:
                what = "size" if known is labels else "input"
                listed = cut(", ".join(known)) or "none"
                raise InvalidSetting(
                    f"{option}: the model has no {what} named {brief(name)}; it has {listed}"
                )
    for size in (*fixed.dims.values(), *[size for shape in fixed.shapes.values() for size in shape]):
        if type(size) is not int or not 0 <= size <= shapes.MAX_ELEMENTS:
            raise InvalidSetting(f"a size must be a whole number from 0 to 2^53, got {brief(size)}")
    for name, shape in fixed.shapes.items():
        stated: Any = shape if by_name[name] is None else by_name[name]
        dims = [fixed.dims.get(dim, dim) for dim in stated]
        if len(dims) != len(shape) or any(type(dim) is int and dim != size for dim, size in zip(dims, shape)):
            shown = ", ".join(str(dim) or "?" for dim in dims)
            raise InvalidSetting(
                f"--input-shape: {brief(name)} is [{shown}], which {list(shape)} does not fit"
            )


class Inference:
    """The rule that gives a model's nodes their types.

    Unless the nodes are to stay `untouched`, those that depend only on sizes and constants are folded, and
    those that nothing needs are dropped. A call is inlined unless `keeps` says that it stays. The nodes at
    the positions in `left` stay whatever they are.
    """

    def __init__(
        self,
        functions: Functions,
        keeps: Callable[[OnnxOp], bool],
        untouched: bool,
        left: Collection[int] = (),
    ) -> None:
        self._functions, self._keeps, self._untouched, self._left = functions, keeps, untouched, left
        self.on_node: Callable[[], None] = lambda: None
        self.known: dict[Tensor, Data] = {}
        # Constants that are to be inputs for now, by name.
        self.variables: dict[str, Tensor] = {}
        self.folded = 0
        # A node -> the nodes before it whose results' types were lost.
        self.after_unknown: dict[int, frozenset[int]] = {}
        self._lost: dict[Tensor, frozenset[int]] = {}
        self._names: dict[Any, Any] = {}
        self._inlined = self._traced = self._depth = 0

    def inlined(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Adds the graph's nodes, with their types, to the one being built."""
        return inline(self._needed(graph), inputs, self)[0]

    def _needed(self, graph: Graph) -> Graph:
        if self._untouched:
            return graph
        live = reachable(graph.nodes, graph.outputs)
        return Graph(graph.inputs, [node for node in graph.nodes if node in live], graph.outputs)

    def __call__(self, node: Tensor, operands: tuple[Tensor, ...]) -> Sequence[Tensor]:
        if node.primitive is Constant:
            data = node.attrs["data"]
            return [self.variables[data.name] if data.name in self.variables else self.constant(data)]
        if not self._depth:
            self.on_node()
        assert node.origin is not None
        position = node.origin[0]
        _complete_dtypes(node.primitive, operands)
        values = [self.known.get(each) for each in operands]
        op = node.primitive.on(operands, values)
        if position not in self._left and (body := self._to_inline(op, position)):
            return self._inline(body, operands[len(operands) - len(body.inputs) :])
        op.results, obstacle = self._types(op, operands, position)
        op.results = [
            TensorType(self._short(shape), dtype or stated.dtype)
            for (shape, dtype, _, _), stated in zip(op.results, node.results)
        ]
        body = op.body_to_fold() if obstacle is None and could_fold(op.results, values) else None
        found = results_of(body, values) if body else [None] * len(op.results)
        constants = [each for each in found if each and not each.is_symbolic]
        if len(constants) == len(found) and not self._untouched and not _grows(constants, values):
            self.folded += 1
            return [
                self.constant(Data.of(each.read(), each.dtype) if _is_small(each) else each)
                for each in constants
            ]
        op.has_effect = self._untouched
        op.is_opaque = position in self._left or self._functions.name_of(op) is not None
        results: Sequence[Tensor] = op.node(operands).results
        self.known.update((result, data) for result, data in zip(results, found) if data and data.is_cheap)
        self._note_lost_types(position, operands, results, obstacle, op)
        _keep_new_names(operands, results)
        return results

    def constant(self, data: Data) -> Tensor:
        tensor = array_of(data)
        self.known[tensor] = data
        return tensor

    def _to_inline(self, op: OnnxOp, position: int) -> Graph | None:
        if op.operator[:2] == (STANDARD, "If") and len(op.subgraphs) == 2 and op.use.values:
            condition = op.use.values[0]
            is_settled = (
                condition and condition.is_cheap and condition.size == 1 and not condition.is_symbolic
            )
            if condition and is_settled and not (self._untouched and self._keeps(op)):
                taken = "then_branch" if condition.read().item() else "else_branch"
                self.folded += 1
                return next(
                    (graph for graph, frame in zip(op.subgraphs, op.frames) if frame.attr == taken), None
                )
        if op.adapter or self._keeps(op):
            return None
        if (name := self._functions.name_of(op)) and self._inlined + self._functions.counts[name] > MAX_NODES:
            raise Declined(f"with its functions inlined, the model is past the limit of {MAX_NODES:,} nodes")
        return self._functions.body(op, position)

    def _inline(self, body: Graph, operands: Sequence[Tensor]) -> list[Tensor]:
        """Its names mean nothing in the graph around it."""
        nodes, first = current().nodes, len(current().nodes)
        self._inlined += len(body.nodes)
        self._depth += 1
        results = self.inlined(body, operands)
        self._depth -= 1
        for result in (result for node in nodes[first:] for result in node.results):
            result.name = ""
        return results

    def _types(self, op: OnnxOp, operands: Sequence[Tensor], position: int) -> tuple[Any, Declined | None]:
        if op.subgraphs:
            return self._control_flow(op, operands), Declined("")
        name = self._functions.name_of(op)
        if name and self._traced + self._functions.counts[name] <= _MOST_TRACED:
            with suppress(Declined):
                body = self._functions.body(op, position)
                assert body is not None
                self._traced += len(body.nodes)
                names = dict(self._names)
                with Builder():
                    results = self._inline(body, operands)
                self._names = names
                return [
                    TensorType(_seen_from_outside(y.shape, operands), y.dtype) for y in results
                ], Declined("")
        types, obstacle = op.inferred_types()
        if obstacle and op.adapter and not types[0].dtype and op.use.outputs[0]:
            types[0] = types[0]._replace(dtype=_usual_dtype(op))
        return types, obstacle

    def _control_flow(self, op: OnnxOp, operands: Sequence[Tensor]) -> list[TensorType]:
        """Gives the op its subgraphs, with their types."""
        given, captured = iter(op.use.types), operands[len(operands) - op.captures :]
        fed = [next(given).dtype if is_given else "" for is_given in op.use.inputs]
        kind = op.operator.op_type if op.operator.domain == STANDARD else ""
        fed = ["int64", "bool", *fed[2:]] if kind == "Loop" else fed if kind == "Scan" else []
        inner_shapes = [tuple(self._short(x.shape, 0)) for x in captured]
        typed = []
        self._depth += 1
        for graph in op.subgraphs:
            inputs = []
            for at, formal in enumerate(graph.inputs[: len(graph.inputs) - op.captures]):
                # Only the rank is sure to last from turn to turn.
                dims = formal.notes["dims"]
                shape = shapes.named(UNKNOWN_RANK) if dims is None else tuple(sizes.fresh() for _ in dims)
                inputs.append(Tensor(shape, formal.dtype or (fed[at] if at < len(fed) else "")))
                inputs[-1].name = formal.name
            for outer, shape in zip(captured, inner_shapes):
                inputs.append(Tensor(shape, outer.dtype))
                if (data := self.known.get(outer)) and not data.is_symbolic:
                    self.known[inputs[-1]] = data
            names = dict(self._names)
            typed.append(rewrite(self._needed(graph), self, inputs))
            self._names = names
        self._depth -= 1
        op.subgraphs = tuple(typed)
        unknown = [TensorType(shapes.named(UNKNOWN_RANK), "") for _ in op.use.outputs]
        types: list[TensorType] = []
        if kind == "If" and len(typed) == 2:
            types = [_either(a, b, captured) for a, b in zip(typed[0].outputs, typed[1].outputs)]
        elif kind in ("Loop", "Scan"):
            types = [
                blank._replace(dtype=y.dtype) for blank, y in zip(unknown, typed[0].outputs[kind == "Loop" :])
            ]
        return [each for each, is_given in zip([*types, *unknown[len(types) :]], op.use.outputs) if is_given]

    def _short(self, shape: Shape, longest: int = _LONGEST_SIZE) -> Shape:
        def short(size: Any) -> Any:
            if not isinstance(size, sizes.Size) or size.name or len(str(size)) <= longest:
                return size
            return self._names.setdefault(sizes.key(size), sizes.fresh()) if longest else sizes.fresh()

        return tuple(map(short, shape))

    def _note_lost_types(
        self, position: int, operands: Sequence[Tensor], results: Sequence[Tensor], obstacle: Any, op: OnnxOp
    ) -> None:
        causes = frozenset().union(*[self._lost[each] for each in operands if each in self._lost])
        is_own_fault = op.adapter is None or isinstance(obstacle, Unsupported)
        if causes and not is_own_fault:
            self.after_unknown[position] = causes
        if obstacle and (is_own_fault or not causes):
            # The nearest few are enough to tell a cause from its consequences.
            causes = frozenset(sorted({*causes, position})[-8:])
        self._lost.update((each, causes) for each in results if causes and not shapes.is_static(each.shape))


def _is_small(data: Data) -> bool:
    return data.is_cheap and not data.name and data.dtype in dtypes.ALL


def _grows(results: Sequence[Data], operands: Sequence[Data | None]) -> bool:
    """In bytes, so that a weight stays in the narrow type that it is stored in."""

    def weight(datas: Sequence[Data | None]) -> int:
        return sum(each.size * numpy_dtype(each.dtype).itemsize for each in datas if each)

    return sum(prod(each.shape) for each in results) > MAX_GROWTH and weight(results) > weight(operands)


def _complete_dtypes(op: OnnxOp, operands: Sequence[Tensor]) -> None:
    """Gives the result of an unknown op the dtype that it must share with another input here."""
    schema = op.operator.schema
    if schema is None or all(each.dtype for each in operands):
        return
    formals = [protos.formal_at(schema.inputs, at) for at, is_given in enumerate(op.use.inputs) if is_given]
    pairs = [(x, formal.type_str) for x, formal in zip(operands, formals) if formal and formal.is_homogeneous]
    shared = {group: x.dtype for x, group in pairs if x.dtype}
    for x, group in pairs:
        x.dtype = x.dtype or shared.get(group, "")


def _usual_dtype(op: OnnxOp) -> str:
    """Of a node that is declined, its adapter still tells this much, so that those after it need not be."""
    adapter, types = op.adapter, iter(op.use.types)
    assert adapter is not None
    given = [next(types).dtype if is_given else "" for is_given in op.use.inputs]
    at = adapter.signature.positions.get(adapter.dtypes[0], len(given)) if adapter.dtypes else 0
    return given[at] if at < len(given) and given[at] in dtypes.FLOATS else ""


def _names_in(tensors: Sequence[Tensor]) -> set[str]:
    every: list[Any] = [size for x in tensors for size in x.shape]
    return {name for size in every if isinstance(size, sizes.Size) for name in size.names()}


def _keep_new_names(operands: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    old = _names_in(operands)
    for result in results:
        if any(
            isinstance(size, sizes.Size) and sizes.is_fresh(size) and size.name not in old
            for size in result.shape
        ):
            Introduce.emit((result,), {"shape": result.shape})


def _seen_from_outside(shape: Shape, outer: Sequence[Tensor]) -> Shape:
    """A name that was given inside a graph cannot be read outside it."""
    visible = _names_in(outer)
    return tuple(
        size if not isinstance(size, sizes.Size) or size.names() <= visible else sizes.fresh()
        for size in shape
    )


def _either(a: Tensor, b: Tensor, outer: Sequence[Tensor]) -> TensorType:
    if UNKNOWN_RANK in (a.shape, b.shape) or len(a.shape) != len(b.shape):
        return TensorType(shapes.named(UNKNOWN_RANK), a.dtype or b.dtype)
    shape = tuple(m if sizes.same(m, n) else sizes.fresh() for m, n in zip(a.shape, b.shape))
    return TensorType(_seen_from_outside(shape, outer), a.dtype or b.dtype)
