"""The targets `onnx` and `onnx-core`. They take a node exactly if it can be spelt at their opset."""

from __future__ import annotations

from collections.abc import Iterable

import onnx

from expanders.ir import dtypes
from expanders.ir.node import Node
from expanders.ir.primitive import Primitive
from expanders.onnx import protos
from expanders.onnx.emitter import Emitter, Names, Value
from expanders.onnx.spelling import SAME_MEANING, SPELLINGS
from expanders.onnx.writer import Writer
from expanders.passes.legality import Objection
from expanders.support.errors import Declined, InvalidSetting, brief
from expanders.support.spelling import nearest
from expanders.targets.target import Target

TARGETS = ("onnx", "onnx-core")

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
# Our primitives that ONNX has under another name.
_ONNX_NAMES = {
    **SAME_MEANING,
    **{"RealDiv": "Div", "BroadcastTo": "Expand", "StridedSlice": "Slice", "PadAkg": "Pad", "Iota": "Range"},
    **{"BatchMatMul": "MatMul", "Conv2D": "Conv", "ScatterAdd": "ScatterElements"},
}


class OnnxTarget(Target):
    def __init__(self, name: str, opset: int, without: Iterable[str] = ()) -> None:
        if name.lower() not in TARGETS:
            raise InvalidSetting(f"the target for a model is {' or '.join(TARGETS)}, got {brief(name)}")
        super().__init__(name.lower(), SPELLINGS, opset=opset)
        self.keeps_fused_ops = self.name == "onnx"
        listed = without.split(",") if isinstance(without, str) else without
        self.without = frozenset(map(_op_named, listed)) | (frozenset() if self.keeps_fused_ops else FUSED)

    def has_op(self, op_type: str) -> bool:
        return op_type not in self.without and protos.schema_at(op_type, self.opset) is not None

    def has(self, primitive: Primitive) -> bool:
        return primitive.key in SPELLINGS

    def objection(self, node: Node) -> Objection | None:
        if any(each.dtype in dtypes.COMPLEXES for each in (node, *node.operands)):
            return Objection(error=Declined("ONNX has no arithmetic on complex numbers"))
        if not self.has(node.primitive):
            return super().objection(node)
        anywhere = Value("", "float32"), 1
        trial = Writer(Emitter(self.opset, self.without, Names()), lambda size: anywhere)
        try:
            SPELLINGS[node.primitive.key](trial, node, *(Value("", each.dtype) for each in node.operands))
        except Declined as error:
            return Objection(node.primitive.lowerings, error)
        return None


def _op_named(name: str) -> str:
    """ONNX's name for an op or a primitive, in any letter case. No model has a primitive that ONNX lacks."""
    theirs = {each.name for each in onnx.defs.get_all_schemas() if each.domain == protos.STANDARD} | FUSED
    known = {each.lower(): _ONNX_NAMES.get(each, each) for each in (*Primitive.names(), *theirs)}
    key = name.strip().lower()
    if key not in known:
        similar = ", ".join(known[each] for each in nearest(key, known.keys()))
        hint = f"; the nearest names are {similar}" if similar else ""
        raise InvalidSetting(f"--without: there is no ONNX op or primitive {brief(name)}{hint}")
    return known[key]
