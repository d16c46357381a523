"""Requests for the 21 ops of MindSpore 1.1, as its caller sends them. No two are alike."""

import json
from collections.abc import Iterator
from itertools import count, cycle
from typing import Any

_NORM = {"begin_norm_axis": -1, "begin_params_axis": -1, "epsilon": 1e-5}
_BOTH = {"grad_x": True, "grad_y": True}

# Inputs, outputs and attrs. x is [rows, columns], r a row, c a column, s a scalar, t two copies of x.
OPS: "dict[str, tuple[str, str, dict[str, Any]]]" = {
    "BiasAdd": ("xr", "x", {}),
    "BiasAddGrad": ("x", "r", {}),
    "ClipByNormNoDivSum": ("xsss", "x", {}),
    "DropoutGrad": ("xx", "x", {"keep_prob": 0.9}),
    "FusedAdam": ("ssssssxxxx", "x", {}),
    "FusedAdamWeightDecay": ("ssssssxxxxs", "x", {}),
    "Gelu": ("x", "x", {}),
    "GeluGrad": ("xxx", "x", {}),
    "GkDropout": ("xx", "xx", {"keep_prob": 0.9}),
    "LayerNorm": ("xrr", "xcc", _NORM),
    "LayerNormGrad": ("xxccr", "xrr", _NORM),
    "LogSoftmax": ("x", "x", {"axis": -1}),
    "LogSoftmaxGrad": ("xx", "x", {"axis": -1}),
    "MaximumGrad": ("xxx", "xx", _BOTH),
    "MinimumGrad": ("xxx", "xx", _BOTH),
    "ReduceMean": ("x", "c", {"axis": [1], "keep_dims": True}),
    "Softmax": ("x", "x", {"axis": [-1]}),
    "SqrtGrad": ("xx", "x", {}),
    "Square": ("x", "x", {}),
    "TanhGrad": ("xx", "x", {}),
    "Tile": ("x", "t", {"multiples": [2, 1]}),
}

_serial = count()


def _request(op: str, dtype: str) -> str:
    rows, columns = (2 + part for part in divmod(next(_serial), 4093))
    shapes = {"x": [rows, columns], "r": [columns], "c": [rows, 1], "s": [1], "t": [2 * rows, columns]}
    inputs, outputs, attrs = OPS[op]

    def described(roles: str) -> "list[dict[str, Any]]":
        common = {"data_type": dtype, "format": "DefaultFormat", "infer_data_type": dtype}
        return [{**common, "infer_shape": shapes[role], "shape": shapes[role]} for role in roles]

    info = {
        "attr": [{name: value} for name, value in attrs.items()],
        "input_desc": described(inputs),
        "name": op,
        "output_desc": described(outputs),
        "process": "cuda",
    }
    return json.dumps({"expand_info": info}, separators=(",", ":"))


def requests(how_many: int, dtypes: "tuple[str, ...]" = ("float32", "float16")) -> Iterator[str]:
    """Each op in turn, in each dtype."""
    kinds = cycle([(op, dtype) for dtype in dtypes for op in OPS])
    return (_request(*next(kinds)) for _ in range(how_many))
