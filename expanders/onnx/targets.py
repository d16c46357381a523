"""Targets that read ONNX: a list of ops at one opset. They take a primitive that can be selected there."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import onnx

from expanders import primitives as p
from expanders.expansion import targets
from expanders.ir import dtypes
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Primitive
from expanders.onnx import limits, selection
from expanders.onnx.adapting import ADAPTERS
from expanders.onnx.from_wire import in_onnx_terms
from expanders.onnx.nodes import OnnxOp
from expanders.onnx.peephole import peephole
from expanders.onnx.protos import STANDARD, Operator
from expanders.onnx.versions import is_same_version
from expanders.passes.legality import Objection, OnRefusal
from expanders.support.errors import Declined, InvalidSetting, brief
from expanders.support.spelling import nearest
from expanders.targets.limits import Facts, Limits, facts_of
from expanders.targets.target import Target

# For requests and graphs, which have no opset of their own.
DEFAULT_OPSET = 18
_FIRST_OPSET = 11

# The standard ops that onnx-core expands.
_FUSED = """
Attention RotaryEmbedding Gemm
LayerNormalization RMSNormalization GroupNormalization InstanceNormalization BatchNormalization
LpNormalization MeanVarianceNormalization
Softmax LogSoftmax Gelu Swish SwiGLU GeGLU Mish Elu Celu Selu LeakyRelu PRelu Relu Sigmoid HardSigmoid
HardSwish Softplus Softsign Shrink ThresholdedRelu
ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare
NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss
Log1p Expm1 Sinh Cosh Asinh Acosh Atanh
"""
FUSED = frozenset(_FUSED.split())


class _Onnx:
    """The dialect of these targets."""

    def __init__(self) -> None:
        self._objections: dict[tuple[Any, ...], Objection | None] = {}

    def name_of(self, name: str) -> str:
        return selection.ONNX_NAMES.get(name, name)

    def limited(self, entry: Limits, node: Node) -> tuple[Limits, Facts]:
        if isinstance(node.primitive, OnnxOp):
            return entry, limits.facts_of(node)
        facts = facts_of(node, has_scalars=True)
        if node.primitive is p.Select:
            # ONNX allows Where's condition one dtype, so it is exempt.
            facts = facts._replace(tensors=facts.tensors[1:])
        return limits.for_primitive(entry, node.primitive), facts

    def objection(self, target: Target, node: Node) -> Objection | None:
        primitive = node.primitive
        if isinstance(primitive, OnnxOp):
            return None if _has(target, primitive) else Objection(is_missing=True)
        if any(each.dtype in dtypes.COMPLEXES for each in (node, *node.operands)):
            return Objection(error=Declined("ONNX has no arithmetic on complex numbers"))
        if primitive not in selection.PATTERNS:
            return Objection(primitive.lowerings, is_missing=True)
        types = [(each.shape, each.dtype, each.is_constant) for each in node.operands]
        key = (target, primitive, *types, *node.attrs.items())
        if key not in self._objections:
            error = selection.obstacle(node, target)
            self._objections[key] = None if error is None else Objection(primitive.lowerings, error)
        return self._objections[key]

    def prepare(self, target: Target, graph: Graph, is_model: bool) -> Graph:
        return peephole(graph if is_model else in_onnx_terms(graph), target)

    def finish(self, target: Target, graph: Graph, on_refusal: OnRefusal | None) -> Graph:
        graph = selection.select(graph, target, on_refusal)
        return limits.with_narrow_indices(graph, target.limits.dtypes or dtypes.ALL)


def _has(target: Target, op: OnnxOp) -> bool:
    assert target.opset is not None
    is_current = op.operator.domain != STANDARD or is_same_version(op.operator, target.opset)
    return op.name in target.primitives and op.fits_schema and is_current


def resolve(
    target: Any = None, without: Iterable[str] = (), opset: int | None = None, own_opset: int = DEFAULT_OPSET
) -> Target:
    """Any target, `onnx` by default. `own_opset` is that of the model, which `onnx` and `onnx-core` keep."""
    without = without.split(",") if isinstance(without, str) else without
    name = "onnx" if target is None else target.strip().lower() if isinstance(target, str) else ""
    if opset is not None:
        _check_opset(opset, "the opset")
    if name in targets.FOR_ONNX:
        opset = opset or own_opset
        found = Target(name, _standard_ops(opset) - (FUSED if name == "onnx-core" else set()), opset=opset)
    else:
        found = targets.find(target)
        if found.opset is None:
            if opset is not None:
                raise InvalidSetting(f"target {found.name} reads composite graphs, which have no opset")
            return targets.resolve(found, without)
        _check_opset(found.opset, f"{found.name}: $.opset:")
        if opset is not None and opset > found.opset:
            raise InvalidSetting(f"target {found.name} takes no opset past {found.opset}, got {opset}")
    names = (
        {each: _op_named(each, f"{found.name}: $.ops") for each in found.primitives}
        if name not in targets.FOR_ONNX
        else {}
    )
    listed = {names.get(each, each) for each in found.primitives}
    lacking = {_op_named(each, "--without") for each in without}
    entries = {names[each]: entry for each, entry in found.entries.items()}
    for op, entry in entries.items():
        limits.check_entry(op, entry, found.opset or own_opset, f"{found.name}: $.ops")
    return Target(
        found.name,
        (listed - lacking) | {"Constant"},
        opset=opset or found.opset,
        dialect=_Onnx(),
        limits=found.limits,
        entries=entries,
    )


def _check_opset(opset: int, subject: str) -> None:
    last = onnx.defs.onnx_opset_version()
    if type(opset) is not int or not _FIRST_OPSET <= opset <= last:
        raise InvalidSetting(f"{subject} must be from {_FIRST_OPSET} to {last}, got {brief(opset)}")


def _standard_ops(opset: int) -> set[str]:
    """Those of the other standard domains too, such as ai.onnx.ml."""
    found = set()
    for newest in onnx.defs.get_all_schemas():
        operator = Operator(newest.domain, newest.name, newest.since_version if newest.domain else opset)
        if operator.schema and not (operator.schema.deprecated and operator[:2] in ADAPTERS):
            found.add(operator.title)
    return found


@cache
def _standard_names() -> frozenset[str]:
    return frozenset(each.name for each in onnx.defs.get_all_schemas() if each.domain == STANDARD)


def _op_named(name: str, place: str) -> str:
    """ONNX's name for an op or a primitive, in any letter case. An op of another domain is as it is given."""
    theirs = _standard_names() | FUSED | {op_type for domain, op_type in ADAPTERS if domain == STANDARD}
    ours = [each for each in Primitive.names() if each != p.Fill.name and place == "--without"]
    known = {each.lower(): selection.ONNX_NAMES.get(each, each) for each in (*ours, *theirs)}
    key = name.strip().lower()
    if key in known or "." in key:
        return known.get(key, name.strip())
    similar = ", ".join(known[each] for each in nearest(key, known.keys()))
    hint = f"; the nearest names are {similar}" if similar else ""
    raise InvalidSetting(f"{place}: there is no ONNX op{' or primitive' * bool(ours)} {brief(name)}{hint}")
