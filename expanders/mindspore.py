"""Makes a running MindSpore ask this package for its expansions."""

from importlib import import_module
from typing import Optional

from expanders.expansion.catalogue import get_expander_op_list
from expanders.expansion.dispatch import expansion_of, report
from expanders.support import log
from expanders.support.errors import Declined
from expanders.wire.document import parse
from expanders.wire.graph import CompositeGraph
from expanders.wire.request import is_cpu

__all__ = ["get_expander_op_list", "get_op_expander", "install"]

_READABLE_CONSTANTS = frozenset({"float16", "float32", "int32"})
# MindSpore 2.0.0 aborts the whole compilation on these when the target is a CPU.
_FAILS_ON_CPU = frozenset({"InplaceAssign", "Gather"})


def install() -> None:
    """Call it before the first network is compiled."""
    # The C++ pass reads these from the package, not from its `expander` module.
    package = import_module("mindspore._extends.graph_kernel")
    vars(package).update(get_op_expander=get_op_expander, get_expander_op_list=get_expander_op_list)


def get_op_expander(json_str: str) -> str:
    """The graph's JSON, or "" to keep the stock kernel. MindSpore takes nothing else without aborting."""
    document = None
    try:
        document = parse(json_str)
        graph = expansion_of(document).graph
        if obstacle := _obstacle(graph):
            raise Declined(f"MindSpore cannot take {obstacle}")
        return graph.to_json()
    except Exception as error:
        report(error, document, level=log.INFO)
        return ""


def _obstacle(graph: CompositeGraph) -> Optional[str]:
    for node in graph.nodes:
        fails_on_cpu = node.op in _FAILS_ON_CPU or (node.op, node.dtype) == ("Erf", "float16")
        if fails_on_cpu and is_cpu(graph.process):
            return f"{node.op} of {node.dtype} on a CPU"
        for operand in node.operands:
            if operand.is_constant and operand.dtype not in _READABLE_CONSTANTS:
                return f"a constant of type {operand.dtype}"
    return None
