"""Makes a running MindSpore ask this package for its expansions."""

from importlib import import_module
from typing import Optional

from expanders.expansion import catalogue
from expanders.expansion.dispatch import expansion_of, report
from expanders.expansion.op import Op
from expanders.ir import formats
from expanders.ir.node import Node
from expanders.support import log
from expanders.support.errors import Declined, ExpanderError
from expanders.wire.document import Json, flatten, parse
from expanders.wire.graph import CompositeGraph
from expanders.wire.request import is_cpu, is_flat, kernel_info

__all__ = ["get_expander_op_list", "get_op_expander", "install"]

# The C++ pass finds its hooks in this package, not in its `expander` module.
_PACKAGE = "mindspore._extends.graph_kernel"

# Built-in ops that MindSpore is not offered, and how it differs from us.
_WITHHELD = {
    "AvgPool2D": "takes a divisor too",
    "CrossEntropyLoss": "takes a z-loss too, and gives more results",
    "Embedding": "can renormalise the weight",
    "FillV2": "takes the shape as a tensor, before the value",
    "GroupNorm": "takes num_groups before the weight, and gives its statistics too",
    "LogSigmoid": "gives a buffer too",
    "MaxPool2D": "goes by another name, with other attrs",
    "OneHotExt": "takes num_classes before the values",
    "ScaledDotProductAttention": "goes by another name, with other attrs",
}

_READABLE_CONSTANTS = frozenset({"float16", "float32", "int32"})
# MindSpore 2.0.0 aborts the whole compilation on these when the target is a CPU.
_FAILS_ON_CPU = frozenset({"InplaceAssign", "Gather"})


class NoHook(ExpanderError, RuntimeError):
    """This release of MindSpore expands in C++ alone."""


def install() -> None:
    """Call it before the first network is compiled. Raises where this MindSpore would never call us."""
    try:
        package = import_module(_PACKAGE)
    except ModuleNotFoundError as error:
        # Where MindSpore itself, or something that it needs, is missing, Python's message is the right one.
        if error.name not in (_PACKAGE, _PACKAGE.rpartition(".")[0]):
            raise
        package = None
    if not hasattr(package, "get_op_expander"):
        raise NoHook(
            f"this MindSpore has no hook for an expander in Python ({_PACKAGE}.get_op_expander); "
            "MindSpore 2.0.0 has one"
        )
    vars(package).update(get_op_expander=get_op_expander, get_expander_op_list=get_expander_op_list)


def get_expander_op_list() -> str:
    """The ops that MindSpore may ask for, joined by spaces."""
    names = [cell.name for cell in catalogue.cells() if not _is_withheld(cell)]
    # MindSpore matches letter case, and its releases differ in it.
    return " ".join(dict.fromkeys([*names, *(name.replace("GeLU", "Gelu") for name in names)]))


def _is_withheld(cell: Op) -> bool:
    return cell.name in _WITHHELD and catalogue.is_builtin(cell)


def get_op_expander(json_str: str) -> str:
    """The graph's JSON, or "" to keep the stock kernel. MindSpore takes nothing else without aborting."""
    document = None
    try:
        document = parse(json_str)
        cell = catalogue.require(kernel_info(document)["name"])
        if _is_withheld(cell):
            raise Declined(f"MindSpore's {cell.name} {_WITHHELD[cell.name]}")
        graph = expansion_of(document).graph
        if doubt := _doubt(cell, document, graph):
            raise Declined(f"the request cannot tell {doubt}")
        if obstacle := _obstacle(graph):
            raise Declined(f"MindSpore cannot take {obstacle}")
        return graph.to_json()
    except Exception as error:
        report(error, document, level=log.INFO)
        return ""


def _doubt(cell: Op, document: Json, graph: CompositeGraph) -> Optional[str]:
    """What the graph's values depend on and MindSpore does not say."""
    if cell.name == "Slice" and graph.inputs[0].format in formats.CHANNELS_LAST:
        return "whether begin and size are in channels-first order, as they stay on a GPU"
    inputs = kernel_info(document).get("input_desc") or []
    maybe_padded = {
        node
        for node, described in zip(graph.inputs, flatten(inputs) if is_flat(document) else inputs)
        if node.format == formats.FRACTAL_NZ
        and not (described.get("infer_shape") or described.get("ori_shape"))
    }
    for node in graph.nodes:
        if not maybe_padded.isdisjoint(node.operands):
            if _combines_within_blocks(node):
                return f"whether its FRACTAL_NZ blocks hold padding, which {node.op} would take in"
            maybe_padded.add(node)
    return None


def _combines_within_blocks(node: Node) -> bool:
    if not node.op.startswith(("Reduce", "Arg")):
        return node.op in ("MatMul", "BatchMatMul", "Conv2D")
    batch_axes = range(len(node.operands[0].shape) - 4)
    return not node.attrs["axis"] or any(axis not in batch_axes for axis in node.attrs["axis"])


def _obstacle(graph: CompositeGraph) -> Optional[str]:
    for node in graph.nodes:
        fails_on_cpu = node.op in _FAILS_ON_CPU or (node.op, node.dtype) == ("Erf", "float16")
        if fails_on_cpu and is_cpu(graph.process):
            return f"{node.op} of {node.dtype} on a CPU"
        for operand in node.operands:
            if operand.is_constant and operand.dtype not in _READABLE_CONSTANTS:
                return f"a constant of type {operand.dtype}"
    return None
