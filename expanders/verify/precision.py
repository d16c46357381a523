"""Changes to a model that keep its meaning, and keep onnxruntime from computing it less accurately."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from expanders.onnx import protos
from expanders.onnx.writer import Names

# For each op: the positions of its weights, each with that of its zero point.
_WEIGHTS = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul"), ((1, 3),)),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv", "QGemm"), ((3, 5),)),
    "MatMulIntegerToFloat": ((1, 5),),
    "QAttention": ((1, 7),),
    "DynamicQuantizeLSTM": ((1, 9), (2, 11)),
    # A session fuses it into one of the others.
    "DequantizeLinear": ((0, 2),),
}


def in_full_precision(model: ModelProto) -> ModelProto:
    """The model itself, if it needs no change."""
    changed = ModelProto()
    changed.CopyFrom(model)
    # An accuracy_level lets a kernel round its activations to 8 bits, which no expansion does.
    attrs = [attr for node in protos.all_nodes(changed) for attr in node.attribute]
    levels = [attr for attr in attrs if attr.name == "accuracy_level" and attr.i > 1]
    for attr in levels:
        attr.i = 1
    _make_weights_unsigned(changed.graph, Names(protos.all_names(model)))
    return changed if levels or len(changed.graph.node) > len(model.graph.node) else model


def _make_weights_unsigned(graph: GraphProto, names: Names) -> None:
    """On x86 processors without VNNI, the kernels' sums of uint8 times int8 saturate at 16 bits."""
    constants = {each.name: each for each in graph.initializer}
    constants.update(
        (each.output[0], each.attribute[0].t) for each in graph.node if each.op_type == "Constant"
    )
    signed = {name for name, tensor in constants.items() if tensor.data_type == TensorProto.INT8}
    nodes: list[NodeProto] = []

    def step(op_type: str, *inputs: str, **attrs: Any) -> str:
        nodes.append(helper.make_node(op_type, inputs, [name := names.fresh("unsigned")], **attrs))
        return name

    def shifted(name: str) -> str:
        middle = step("Constant", value=numpy_helper.from_array(np.array(128, "int32")))
        total = step("Add", step("Cast", name, to=TensorProto.INT32), middle) if name else middle
        return step("Cast", total, to=TensorProto.UINT8)

    for node in graph.node:
        for weight, zero_point in _WEIGHTS.get(node.op_type, ()):
            inputs = [*node.input, *[""] * (zero_point + 1 - len(node.input))]
            if node.op_type == "DequantizeLinear":
                is_at_risk = bool(inputs[zero_point])
            else:
                # Times another int8 it does not saturate, and some ops have no kernel for int8 times uint8.
                is_at_risk = not (node.op_type.startswith(("QLinear", "QGemm")) and inputs[2] in signed)
            if inputs[weight] in signed and is_at_risk:
                inputs[weight], inputs[zero_point] = shifted(inputs[weight]), shifted(inputs[zero_point])
                node.input[:] = inputs
        nodes.append(node)
    if len(nodes) > len(graph.node):
        rebuilt = GraphProto(node=nodes)
        del graph.node[:]
        graph.node.extend(rebuilt.node)
