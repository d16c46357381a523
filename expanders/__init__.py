"""Expands a fused tensor op into the graph of primitives that a kernel compiler takes.

Besides the names in `__all__`, there is an `expand_<op>` for every op, its name in lower case.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from expanders.catalogue import get_expander_op_list
    from expanders.cell import Cell, MixedPrecisionType, expander
    from expanders.dispatch import expand, get_op_expander
    from expanders.errors import Declined, ExpanderError, InvalidRequest, UnknownOp
    from expanders.ir.primitive import Primitive
    from expanders.ir.registry import domain_registry, get_vm_impl_fn, vm_impl_registry
    from expanders.ir.scalars import Number, prim_to_function
    from expanders.ir.signature import Access, Kind, Signature
    from expanders.ir.tensor import Tensor
    from expanders.vm.interpreter import Outcome, run
    from expanders.wire.graph import Graph

__all__ = [
    "Access",
    "Cell",
    "Declined",
    "ExpanderError",
    "Graph",
    "InvalidRequest",
    "Kind",
    "MixedPrecisionType",
    "Number",
    "Outcome",
    "Primitive",
    "Signature",
    "Tensor",
    "UnknownOp",
    "domain_registry",
    "expand",
    "expander",
    "get_expander_op_list",
    "get_op_expander",
    "get_vm_impl_fn",
    "prim_to_function",
    "run",
    "vm_impl_registry",
]

# Names are imported at first use: start-up time is a feature, and `run` brings NumPy.
_HOMES = {
    "catalogue": ("get_expander_op_list",),
    "cell": ("Cell", "MixedPrecisionType", "expander"),
    "dispatch": ("expand", "get_op_expander"),
    "errors": ("Declined", "ExpanderError", "InvalidRequest", "UnknownOp"),
    "ir.primitive": ("Primitive",),
    "ir.registry": ("domain_registry", "get_vm_impl_fn", "vm_impl_registry"),
    "ir.scalars": ("Number", "prim_to_function"),
    "ir.signature": ("Access", "Kind", "Signature"),
    "ir.tensor": ("Tensor",),
    "vm.interpreter": ("Outcome", "run"),
    "wire.graph": ("Graph",),
}


def __getattr__(name: str) -> Any:
    if name.startswith("expand_"):
        cell = import_module("expanders.catalogue").find(name.removeprefix("expand_"))
        if cell is not None:
            return cell
    elif name == "mindspore":
        return import_module("expanders.mindspore")
    for module, names in _HOMES.items():
        if name in names:
            # Ours must be declared before a user's primitive can take one of their names.
            import_module("expanders.ir.primitives")
            value = globals()[name] = getattr(import_module(f"expanders.{module}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> "list[str]":
    return [*__all__, *(f"expand_{key}" for key in import_module("expanders.catalogue").all_keys())]
