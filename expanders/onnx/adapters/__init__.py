"""ONNX's ops in terms of ours, one file a family."""

from expanders.onnx.adapters import (
    activation,
    attention,
    embedding,
    grouped_query,
    linalg,
    loss,
    multi_head,
    normalization,
    primitive,
    quantized,
    reduction,
)

__all__ = [
    "activation",
    "attention",
    "embedding",
    "grouped_query",
    "linalg",
    "loss",
    "multi_head",
    "normalization",
    "primitive",
    "quantized",
    "reduction",
]
