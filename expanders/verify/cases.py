"""The cases of a target's conformance suite: each primitive alone, and then each op that it can expand.

What a primitive is run on comes from its declaration: its signatures, its examples and its domain.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from expanders.expansion import catalogue, examples
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, Outcome, rounded, widest
from expanders.ir.builder import Builder
from expanders.ir.graph import built
from expanders.ir.node import Attrs, TensorType
from expanders.ir.primitive import Primitive, Undeclared
from expanders.ir.signature import Kind, match_operands
from expanders.ir.tensor import Tensor
from expanders.ir.text import type_text, value_text
from expanders.support.errors import Declined, ExpanderError
from expanders.targets.target import Target
from expanders.verify import samples, sweep
from expanders.verify.comparison import Comparison
from expanders.verify.references import Definition, SourceGraph
from expanders.verify.shrinking import shrunk
from expanders.verify.trials import Trial
from expanders.wire.document import Json
from expanders.wire.graph import CompositeGraph
from expanders.wire.loading import load

_PROCESS = "cpu"
_KINDS = ("ordinary", "tied", "positive", "negative")
# Each request of an op gets the next of these. Its primitives have had the extremes.
_OP_KINDS = ("ordinary", "wide", "tied")
_MOST_BYTES = 2**23
_MOST_POINTS = 2**13
_CONSTANT = 3


class Case(NamedTuple):
    """One run of the back end. The graph's inputs and outputs are those of the trials, in turn."""

    document: Json
    trials: Sequence[Trial]


class _Call(NamedTuple):
    """A primitive's operands, each a type or a number, and its attrs."""

    operands: tuple[TensorType | int, ...]
    attrs: Attrs


class PrimitiveCase(NamedTuple):
    """Independent nodes of one primitive, in one dtype. They share a graph, since a run costs a process."""

    subject: str
    dtype: str
    calls: Sequence[_Call]

    @property
    def name(self) -> str:
        return f"{self.subject} {self.dtype}" if self.dtype else self.subject

    def build(self, options: Options, seed: int) -> Case:
        if not self.calls:
            raise Declined(f"it declares no example that the target takes; add {self.subject}.example(...)")
        primitive, calls, trials = Primitive.named(self.subject), [], []
        for call in self.calls:
            for each, trial in _trials(primitive, call, seed):
                calls.append(each)
                trials.append(trial)
        return Case(_graph(primitive, calls).dump(), trials)


class OpCase(NamedTuple):
    subject: str
    number: int
    request: Json

    @property
    def name(self) -> str:
        return f"op {self.subject} {self.number + 1}"

    def build(self, options: Options, seed: int) -> Case:
        def cost(request: Json) -> int:
            return Comparison.of(expansion_of(request, options), request, options).bytes_needed

        call, graph, _ = expansion_of(shrunk(self.request, cost, _MOST_BYTES), options)
        assert call is not None
        reference, kind = Definition(call), _OP_KINDS[self.number % len(_OP_KINDS)]
        # AKG builds a kernel in another way if its name holds "Concat".
        return Case({**graph.dump(), "op": "main"}, [Trial(reference, kind, reference.draw(kind, seed))])


def of_primitives(target: Target, only: Collection[str] = ()) -> Iterator[PrimitiveCase]:
    """`only` has names in lower case, and is empty for all."""
    target = target.on(_PROCESS)
    for name in sorted(target.primitives):
        primitive = Primitive.named(name)
        # A fused op has its cases among the ops.
        if isinstance(primitive, Undeclared) or (only and name.lower() not in only):
            continue
        by_dtype: dict[str, list[_Call]] = {}
        for dtype, call in _calls(primitive, target):
            if call not in by_dtype.setdefault(dtype, []):
                by_dtype[dtype].append(call)
        yield from (PrimitiveCase(name, *each) for each in (by_dtype or {"": []}).items())


def of_ops(options: Options, only: Collection[str] = ()) -> Iterator[OpCase]:
    for cell in catalogue.cells():
        if only and cell.name.lower() not in only:
            continue
        requests = []
        for request in examples.requests_of(cell, options.target.float_dtype):
            request.get("expand_info", request)["process"] = _PROCESS
            with suppress(ExpanderError):
                inputs = expansion_of(request, options).graph.inputs
                if all(shapes.is_static(x.shape) for x in inputs) and request not in requests:
                    requests.append(request)
        yield from (OpCase(cell.name, *each) for each in enumerate(requests))


def _calls(primitive: Primitive, target: Target) -> Iterator[tuple[str, _Call]]:
    """Each example in each dtype, if that is a node of this primitive which the target takes."""
    takes_dst_type = any(name == "dst_type" for name, _, _ in primitive.keywords)
    for dtype, (operands, attrs) in itertools.product(dtypes.in_order(dtypes.ALL), _examples(primitive)):
        choices: list[Sequence[TensorType | int]] = [
            [each] if isinstance(each, int) else [TensorType(each, x) for x in _dtypes(of.dtypes, dtype)]
            for of, each in match_operands(primitive.name, primitive.signatures, operands)
        ]
        for typed in itertools.product(*choices):
            call = _Call(typed, {"dst_type": dtype, **attrs} if takes_dst_type else attrs)
            with suppress(ExpanderError):
                graph = _graph(primitive, [call])
                is_alone = [node.op for node in graph.nodes] == [primitive.name]
                has_dtype = dtype in [x.dtype for x in graph.inputs or graph.outputs]
                if is_alone and has_dtype and not target.objection(graph.nodes[0]):
                    yield dtype, call


def _examples(primitive: Primitive) -> Sequence[tuple[Sequence[shapes.Shape | int], Attrs]]:
    """An elementwise primitive needs to declare none: its operands are alike, broadcast, or constant."""
    if primitive.examples or not primitive.elementwise:
        return primitive.examples
    count = sum(each.kind is Kind.POSITIONAL for each in primitive.signatures)
    first: list[shapes.Shape | int] = [(3, 5)] * max(count - 2, 0)
    pairs = ((3, 1), (1, 5)), ((3, 5), (5,)), ((3, 5), _CONSTANT), (_CONSTANT, (3, 5))
    return [([(3, 5)] * count, {}), *(([*first, *pair], {}) for pair in pairs if count > 1)]


def _dtypes(allowed: frozenset[str], dtype: str) -> list[str]:
    """An operand that cannot have the case's dtype may be a condition or an index."""
    if allowed == dtypes.INTEGERS:
        return ["int32", "int64"]
    return [dtype] if dtype in allowed else ["bool"] if allowed == dtypes.BOOLS else []


def _graph(primitive: Primitive, calls: Sequence[_Call]) -> CompositeGraph:
    inputs, outputs = [], []
    with Builder() as builder:
        for types, attrs in calls:
            operands = [each if isinstance(each, int) else Tensor(each.shape, each.dtype) for each in types]
            inputs += [each for each in operands if isinstance(each, Tensor)]
            outputs.append(primitive(*operands, **attrs))
    return CompositeGraph(built(builder, inputs, outputs), "main", _PROCESS)


def _trials(primitive: Primitive, call: _Call, seed: int) -> Iterator[tuple[_Call, Trial]]:
    reference = _Kernel(primitive, call)
    types = [each for each in call.operands if isinstance(each, TensorType)]
    present = {each.dtype for each in types}
    kinds: Sequence[str] = _KINDS
    if not present or not present.isdisjoint(dtypes.COMPLEXES):
        kinds = _KINDS[:1]
    elif primitive.elementwise:
        kinds = _KINDS[:2]
        if len(types) == len(call.operands) and len({each.shape for each in types}) == 1:
            vectors = _over_the_range([each.dtype for each in types], seed)
            swept = call._replace(operands=tuple(TensorType(x.shape, x.dtype.name) for x in vectors))
            kernel = _Kernel(primitive, swept)
            yield swept, _EveryValue(kernel, kernel.within_domain(vectors))
    elif not present.isdisjoint(dtypes.FLOATS):
        kinds = (*kinds, "non-finite")
    for kind in kinds:
        yield call, Trial(reference, kind, reference.draw(kind, seed))


def _over_the_range(operand_dtypes: Sequence[str], seed: int) -> list[Array]:
    """Every combination of the edge values, and then values from all over each dtype's range."""
    random, vectors = np.random.default_rng(seed), []
    edges = np.meshgrid(*map(samples.edge_values, operand_dtypes))
    others = [_spread_out(dtype, random, seed) for dtype in operand_dtypes]
    count = min(max(map(len, others)), _MOST_POINTS)
    for dtype, edge, values in zip(operand_dtypes, edges, others):
        vectors.append(
            np.concatenate([edge.ravel(), rounded(np.resize(random.permutation(values), count), dtype)])
        )
    return vectors


def _spread_out(dtype: str, random: np.random.Generator, seed: int) -> Array:
    if dtype not in dtypes.FLOATS:
        return samples.draw(random, "wide", (256,), dtype)
    values = widest(samples.within(sweep.points(dtype, False, seed), dtype))
    # No subnormals, which a back end may flush to zero.
    return np.asarray(values[np.abs(values) >= samples.smallest_normal(dtype)])


class _Kernel(SourceGraph):
    """One node, as its primitive's NumPy kernel computes it. One that does not round must be exact."""

    amplifies_rounding = False

    def __init__(self, primitive: Primitive, call: _Call) -> None:
        super().__init__(load(_graph(primitive, [call]).dump()))
        (self._node,) = self.graph.nodes
        self.is_exact = not primitive.rounds

    def draw(self, kind: str, seed: int, constants: Sequence[float] = ()) -> list[Array]:
        random = np.random.default_rng([seed, *kind.encode()])
        # Only floats can be non-finite.
        kinds = [kind if x.dtype in dtypes.FLOATS or kind in _KINDS else "tied" for x in self.graph.inputs]
        return self.within_domain(
            [samples.draw(random, each, x.shape, x.dtype) for each, x in zip(kinds, self.graph.inputs)]
        )

    def within_domain(self, inputs: list[Array]) -> list[Array]:
        node, domain = self._node, self._node.primitive.domain
        if domain is None:
            return inputs
        mapped = dict(zip(node.operands, domain(np, *self._operands(inputs), **node.attrs)))
        return [rounded(mapped[x], x.dtype) for x in self.graph.inputs]

    def _operands(self, inputs: Sequence[Array]) -> list[Array]:
        given = dict(zip(self.graph.inputs, inputs))
        return [widest(rounded(x.value, x.dtype) if x.is_constant else given[x]) for x in self._node.operands]

    def evaluate(self, inputs: Sequence[Array]) -> Outcome:
        # Noise has a shape and a dtype, but no value to compare.
        return (
            super().evaluate(inputs) if inputs or self._node.primitive.is_repeatable else Outcome([None], {})
        )

    def tolerance(self, position: int, want: Array, dtype: str) -> Array:
        return np.zeros(want.shape) if self.is_exact else super().tolerance(position, want, dtype)

    def undefined(self, inputs: Sequence[Array], want: Array) -> Array:
        """Where integer arithmetic overflows."""
        node = self._node
        if self.is_exact or node.dtype not in dtypes.INTEGERS or node.op == "Cast" or not inputs:
            return np.array(False)
        operands = self._operands(inputs)
        floats = [
            x * 1.0 if of.dtype_group else x
            for of, x in match_operands("", node.primitive.signatures, operands)
        ]
        attrs = {**node.attrs, "dst_type": "float64"} if "dst_type" in node.attrs else node.attrs
        with np.errstate(all="ignore"):
            true = np.reshape(node.primitive.with_attrs(attrs).compute(*floats), self.output_shapes[0])
        lowest, highest = dtypes.FINITE_RANGE[node.dtype]
        # Float64 cannot tell the ends of a 64-bit range from the numbers just past them.
        return np.asarray(~(((true > lowest) | (true == 0)) & (true < highest)))

    def perturbed(self, inputs: Sequence[Array], has_ties: bool) -> Iterator[tuple[Outcome, float]]:
        return iter(()) if self.is_exact else super().perturbed(inputs, has_ties)

    def output_label(self, position: int) -> str:
        node = self._node
        operands = [value_text(x.value) if x.is_constant else type_text(x) for x in node.operands]
        attrs = [f"{name}={value_text(value)}" for name, value in node.attrs.items()]
        return f"{node.op}({', '.join(operands + attrs)})"


class _EveryValue(sweep.Sweep):
    """A primitive is held to its kernel at NaN, at the infinities and at its poles too."""

    reference: _Kernel

    def tolerance(self, position: int) -> Array:
        want = self.results[position].want
        allowed = np.zeros(want.shape) if self.reference.is_exact else self.relative(position)
        return np.where(self.reference.undefined(self.inputs, want), np.inf, allowed)
