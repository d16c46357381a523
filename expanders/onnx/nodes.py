"""An ONNX node in the IR: a fused op whose body its adapter gives, or an opaque one that has none."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from math import prod
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, GraphProto, NodeProto, helper, numpy_helper

from expanders.expansion.fused import FusedOp
from expanders.ir import shapes, sizes
from expanders.ir.arrays import Data
from expanders.ir.builder import Builder
from expanders.ir.formats import DEFAULT
from expanders.ir.graph import Graph, built
from expanders.ir.node import NO_ATTRS, Attrs, TensorType
from expanders.ir.primitive import Inferred, Primitive, add_results
from expanders.ir.rewrite import inline
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.ir.tensor import Tensor
from expanders.ir.whole import WholeOp
from expanders.onnx import protos, versions
from expanders.onnx.adapting import ADAPTERS, SHORTCUTS, TYPE_RULES, Adapter, Use, trace
from expanders.onnx.protos import STANDARD, Operator
from expanders.passes.fold import MAX_SYMBOLIC, data_of
from expanders.passes.legality import TargetLike
from expanders.primitives.constants import assume
from expanders.support.errors import Declined

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_serial = count()


class Frame(NamedTuple):
    """What a graph's proto says besides its nodes. A subgraph stands in the attr `attr` of its node."""

    attr: str = ""
    proto: GraphProto | None = None


class OnnxOp(WholeOp):
    """The op of one node. `proto` is the node that it was read from, and `is_verbatim` says that it is
    still that, but for the names of its values.

    The last `captures` operands are not inputs, but what the subgraphs take from outside. Each subgraph has
    them all as its last inputs.
    """

    def __init__(
        self,
        use: Use,
        proto: NodeProto | None = None,
        subgraphs: Sequence[Graph] = (),
        frames: Sequence[Frame] = (),
        captures: int = 0,
    ) -> None:
        Primitive.__init__(self, use.operator.title)
        self.use, self.proto, self.is_verbatim = use, proto, proto is not None
        self.subgraphs, self.frames, self.captures = tuple(subgraphs), tuple(frames), captures
        self.results: Sequence[TensorType] = ()
        # Its inputs and attrs stand where its schema has them, which those of `standard()` need not.
        self.fits_schema = self.is_verbatim
        # A model's own nodes are never merged, since each has a name.
        self.is_repeatable = not (proto or subgraphs or use.operator.op_type.startswith(_RANDOM))
        self.key = f"{use.operator} {use.inputs} {use.outputs} {'' if self.is_repeatable else next(_serial)}"

    @property
    def operator(self) -> Operator:
        return self.use.operator

    @property
    def adapter(self) -> Adapter | None:
        return None if self.subgraphs else ADAPTERS.get(self.operator[:2])

    def but(self, **changes: Any) -> OnnxOp:
        twin = copy.copy(self)
        vars(twin).update(changes)
        return twin

    def on(self, operands: Sequence[Tensor], values: Sequence[Data | None]) -> OnnxOp:
        """The op as it is used on these operands."""
        inputs = len(operands) - self.captures
        types = [TensorType(each.shape, each.dtype) for each in operands[:inputs]]
        return self.but(use=self.use._replace(types=types, values=values[:inputs]))

    def node(self, operands: Sequence[Tensor], attrs: Attrs = NO_ATTRS) -> Tensor:
        first, *others = self.results
        node = super().emit(tuple(operands), dict(self.use.attrs), (first.shape, first.dtype, DEFAULT))
        if not node.further_results:
            add_results(node, others)
        return node

    def emit(
        self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS, inferred: Inferred | None = None
    ) -> Tensor:
        return super().emit(operands, attrs, inferred) if inferred else self.applied_to(operands)

    def applied_to(self, operands: Sequence[Tensor]) -> Tensor:
        """A node with the types that follow from its operands'."""
        op = self.on(operands, [data_of(each) if _is_small(each) else None for each in operands])
        op.results = op.inferred_types()[0]
        return op.node(operands)

    def inferred_types(self) -> tuple[list[TensorType], Declined | None]:
        """The results' types, and why they are no better, if they are only what ONNX can tell.

        ONNX is not asked for sizes: what it infers is not always what runs.
        """
        rule = (None if self.subgraphs else TYPE_RULES.get(self.operator[:2])) or self.adapter
        try:
            if rule is None:
                raise self._without_adapter()
            return [_outside(each) for each in trace(rule, self.use)[1].outputs], None
        except Declined as error:
            return self._dtypes_and_ranks(), error

    def _without_adapter(self) -> Declined:
        if self.operator.domain == "com.microsoft.nchwc":
            return Declined(
                "its layout depends on the machine that saved it; save the model at the level EXTENDED"
            )
        if self.operator.schema is None:
            return Declined("it is not standard at the model's opset, and has no adapter")
        return Declined("the target lacks it, and it has neither an adapter nor a function body")

    def _dtypes_and_ranks(self) -> list[TensorType]:
        types = []
        for proto in self._inferred_by_onnx():
            dims = protos.dims_of(proto)
            shape = shapes.named(UNKNOWN_RANK) if dims is None else tuple(sizes.fresh() for _ in dims)
            types.append(TensorType(shape, protos.dtype_of(proto)))
        return types

    def _inferred_by_onnx(self) -> list[onnx.TypeProto]:
        names = [f"y{at}" if is_given else "" for at, is_given in enumerate(self.use.outputs)]
        schema, found = self.operator.schema, {}
        if schema is not None and not self.subgraphs and all(each.dtype for each in self.use.types):
            errors = (Declined, onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)
            with suppress(*errors), Builder():
                operands = [Tensor(each.shape, each.dtype) for each in self.use.types]
                unknown = [TensorType(UNKNOWN_RANK, "")] * sum(self.use.outputs)
                inputs, attrs = versions.at_opset(self.use, operands, unknown, self.operator.opset)
                values = dict(zip(operands, self.use.values))
                given = {f"x{at}": each for at, each in enumerate(inputs) if each is not None}
                node = helper.make_node(
                    schema.name, [f"x{at}" * (each is not None) for at, each in enumerate(inputs)], names
                )
                node.domain = schema.domain
                node.attribute.extend(self.attr_protos(attrs))
                types = {
                    name: protos.type_proto(each.dtype, protos.numbers_in(each.shape))
                    for name, each in given.items()
                }
                known = {name: values.get(each) or data_of(each) for name, each in given.items()}
                data = {
                    name: numpy_helper.from_array(each.read())
                    for name, each in known.items()
                    if each and each.is_cheap and each.dtype == "int64" and not each.is_symbolic
                }
                imports = protos.imports_of({schema.domain: self.operator.opset})
                found = onnx.shape_inference.infer_node_outputs(
                    schema, node, types, data, opset_imports=imports
                )
        return [found.get(name, onnx.TypeProto()) for name in names if name]

    def attr_protos(self, attrs: Attrs) -> list[AttributeProto]:
        """An attr that is as it was read keeps its proto."""
        read = {each.name: each for each in self.proto.attribute} if self.proto else {}
        declared: Any = self.operator.schema.attributes if self.operator.schema else {}
        written = []
        for name, value in attrs.items():
            kind: Any = declared[name].type.value if name in declared else None
            if (
                name in read
                and kind in (None, read[name].type)
                and not isinstance(value, (int, float, str, tuple))
            ):
                written.append(read[name])
                continue
            if isinstance(value, Data):
                value = numpy_helper.from_array(value.read())
            elif kind in (AttributeProto.FLOAT, AttributeProto.FLOATS):
                value = list(map(float, value)) if isinstance(value, tuple) else float(value)
            written.append(helper.make_attribute(name, value, attr_type=kind))
        return written

    def is_taken(self, node: Tensor, target: TargetLike) -> bool:
        return self.is_opaque or (self._can_stay(target) and target.objection(node) is None)

    def _can_stay(self, target: TargetLike) -> bool:
        """Where nothing can compute an input of sizes, the adapter may find a way that needs none."""
        reads_sizes = self.adapter and any(each and each.is_symbolic for each in self.use.values)
        return target.opset is not None and not (reads_sizes and not target.lists("Shape"))

    def with_subgraphs(self, subgraphs: Sequence[Graph]) -> OnnxOp:
        return self.but(subgraphs=tuple(subgraphs))

    @property
    def body(self) -> Graph:  # type: ignore[override]
        if self.adapter is None:
            raise self._without_adapter()
        return trace(self.adapter, self.use)[1]

    def body_to_fold(self) -> Graph | None:
        with suppress(Declined):
            return self.body if self.adapter and self.adapter.folds else None
        return None

    def body_for(self, target: TargetLike, precision: str | None) -> Graph:
        """One node at the target's opset; else a shortcut that it allows; else the adapter's graph."""
        obstacle = None
        if target.opset and self._can_stay(target) and self.operator.title in target.primitives:
            try:
                moved = self.moved(target.opset)
                objection = target.objection(moved.nodes[-1])
                if objection is None:
                    return moved
                obstacle = objection.error
            except Declined as error:
                obstacle = error
        if self.adapter is None:
            raise obstacle or self._without_adapter()
        for shortcut in SHORTCUTS.get(self.operator[:2], ()):
            if all(map(target.lists, shortcut.needs)):
                with suppress(Declined):
                    body = trace(shortcut, self.use, precision, target.listed)[1]
                    if all(_stays(each, target) for each in body.nodes if each.op in shortcut.needs):
                        return self._with_own_types(body)
        return self._with_own_types(trace(self.adapter, self.use, precision, target.listed)[1])

    def moved(self, opset: int) -> Graph:
        """A graph whose last node is this one, as that opset has it."""
        operands = [Tensor(each.shape, each.dtype) for each in self.use.types]
        inner = self.subgraphs[0].inputs if self.subgraphs else []
        captured = [Tensor(each.shape, each.dtype) for each in inner[len(inner) - self.captures :]]
        with Builder() as builder:
            node = self.at_opset(operands, opset, captured)
        return built(builder, [*operands, *captured], node.results)

    def at_opset(self, operands: Sequence[Tensor], opset: int, captured: Sequence[Tensor] = ()) -> Tensor:
        if self.operator.domain != STANDARD:
            raise Declined(f"the target lacks {self.name} in this form")
        inputs, attrs = versions.at_opset(self.use, operands, self.results, opset)
        given = [each for each in inputs if each is not None]
        use = Use(
            self.operator._replace(opset=opset),
            attrs,
            tuple(each is not None for each in inputs),
            self.use.outputs,
            [TensorType(each.shape, each.dtype) for each in given],
            list(map(dict(zip(operands, self.use.values)).get, given)),
        )
        op = OnnxOp(use, self.proto, self.subgraphs, self.frames, self.captures)
        op.results, op.has_effect = self.results, self.has_effect
        op.is_verbatim, op.fits_schema = False, True
        return op.node([*given, *captured])

    def _with_own_types(self, body: Graph) -> Graph:
        """The node's sizes may have other names than those that this body gives them."""
        if all(shapes.same(y.shape, own.shape) for y, own in zip(body.outputs, self.results)):
            return body
        with Builder() as builder:
            outputs = [assume(y, own.shape) for y, own in zip(inline(body, body.inputs)[0], self.results)]
        return built(builder, body.inputs, outputs)

    def bprop(self, *arguments: Any) -> list[Tensor | None]:
        if self.adapter is None:
            raise Declined(f"{self.name} has no gradient")
        # The name keeps the gradients of two nodes on the same operands apart.
        return FusedOp(*trace(self.adapter, self.use), f"{self.name} {next(_serial)}").bprop(*arguments)


def _stays(node: Tensor, target: TargetLike) -> bool:
    if not isinstance(node.primitive, OnnxOp):
        return True
    return target.opset is not None and target.objection(node.primitive.moved(target.opset).nodes[-1]) is None


def _is_small(tensor: Tensor) -> bool:
    return shapes.is_static(tensor.shape) and prod(tensor.shape) <= MAX_SYMBOLIC


def _outside(result: Tensor) -> TensorType:
    """A run of unknown axes is an unknown rank to whoever did not name it."""
    is_ranked = not any(map(sizes.is_leading, result.shape))
    return TensorType(result.shape if is_ranked else shapes.named(UNKNOWN_RANK), result.dtype)


def onnx_op(op_type: str, inputs: Sequence[Tensor | None], attrs: Attrs, results: int = 1) -> OnnxOp:
    """A standard op in its newest form. An input that sets a shape may be among the attrs."""
    inputs = list(inputs)
    while inputs and inputs[-1] is None:
        inputs.pop()
    stated = {name: tuple(each) if isinstance(each, (list, range)) else each for name, each in attrs.items()}
    return OnnxOp(
        Use(
            Operator(STANDARD, op_type, protos.NEWEST_OPSET),
            {name: value for name, value in stated.items() if value is not None},
            tuple(each is not None for each in inputs),
            (True,) * results,
        )
    )
