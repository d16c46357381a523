"""A whole back end for my-chip.json, in NumPy. It imports nothing of gkernel.

    python back_end.py GRAPH.json INPUTS.npz OUTPUTS.npz

A model's weights are read from GRAPH.safetensors, and its inputs from INPUTS.npz, by name or by position.
"""

import json
import sys
from pathlib import Path
from typing import Any, Callable

import ml_dtypes  # noqa: F401  It teaches NumPy the name "bfloat16".
import numpy as np

Array = Any


def wide(x: Array) -> Array:
    """Sums of half-precision numbers are accumulated in float32."""
    return x.astype(np.float32) if x.dtype.name in ("float16", "bfloat16") else x


def product(a: Array, b: Array, transpose_a: bool, transpose_b: bool, dst_type: str) -> Array:
    a, b = wide(a.astype(dst_type) if "int" in dst_type else a), wide(b)
    return (a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b)


# Each takes the operands, and then the attrs by name. `run` rounds the result to its declared dtype.
KERNELS: "dict[str, Callable[..., Array]]" = {
    "Add": np.add,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Log": np.log,
    "Floor": np.floor,
    "Maximum": np.maximum,
    "Less": np.less,
    "Equal": np.equal,
    "Select": np.where,
    "Cast": lambda x, dst_type: wide(x).astype(dst_type),
    "Reshape": lambda x, shape: x.reshape(shape),
    "BroadcastTo": lambda x, shape: np.broadcast_to(x, shape),
    "Transpose": lambda x, perm: x.transpose(perm),
    "StridedSlice": lambda x, begin, end, strides: x[tuple(map(slice, begin, end, strides))],
    "PadAkg": lambda x, head, tail, pad_val: np.pad(x, list(zip(head, tail)), constant_values=pad_val),
    "Gather": lambda x, indices, axis: np.take(x, indices.astype(np.int64), axis),
    "ReduceSum": lambda x, axis, keep_dims: wide(x).sum(tuple(axis) or None, keepdims=keep_dims),
    "ReduceMax": lambda x, axis, keep_dims: wide(x).max(tuple(axis) or None, keepdims=keep_dims),
    "BatchMatMul": product,
}


def run(graph: "dict[str, Any]", given: "dict[str, Array]") -> "list[Array]":
    values = {}
    for position, (tensor,) in enumerate(graph["input_desc"]):
        name = tensor["tensor_name"]
        array = given[name] if name in given else given[f"arr_{position}"]
        values[name] = array.astype(tensor["data_type"]).reshape(tensor["shape"])
    for op in graph["op_desc"]:
        operands = [
            np.array([x["value"]], x["data_type"]) if "value" in x else values[x["tensor_name"]]
            for (x,) in op["input_desc"]
        ]
        attrs = {attr["name"]: attr["value"] for attr in op["attr"]}
        (result,) = op["output_desc"]
        with np.errstate(all="ignore"):
            array = np.asarray(KERNELS[op["name"]](*operands, **attrs))
            values[result["tensor_name"]] = array.astype(result["data_type"]).reshape(result["shape"])
    return [values[tensor["tensor_name"]] for tensor in graph["output_desc"]]


def main(graph_path: str, inputs_path: str, outputs_path: str) -> None:
    graph, given = json.loads(Path(graph_path).read_bytes()), dict(np.load(inputs_path))
    if "weights" in graph:
        from safetensors.numpy import load_file

        given.update(load_file(Path(graph_path).with_name(graph["weights"])))
    np.savez(outputs_path, *run(graph, given))


if __name__ == "__main__":
    main(*sys.argv[1:])
