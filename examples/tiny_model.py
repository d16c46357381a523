"""Writes a small model that many runtimes refuse: it is at opset 23, and has a private op of onnxruntime.

python examples/tiny_model.py tiny.onnx
"""

import sys

import numpy as np
import onnx

TEXT = """
<ir_version: 11, opset_import: ["" : 23, "com.microsoft" : 1]>
tiny (float[batch, length, 16] x) => (float[batch, length, 16] y) {
    normal = RMSNormalization(x, gain)
    hidden = Einsum<equation = "bld,dh->blh">(normal, up)
    active = com.microsoft.BiasGelu(hidden, bias)
    change = MatMul(active, down)
    y = Add(x, change)
}
"""
WEIGHTS = {"gain": (16,), "up": (16, 32), "bias": (32,), "down": (32, 16)}

if __name__ == "__main__":
    model, random = onnx.parser.parse_model(TEXT), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weight = random.normal(scale=0.3, size=shape).astype("float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, sys.argv[1])
