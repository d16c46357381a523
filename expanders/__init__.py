"""Expands a fused tensor op into the graph of primitives that a kernel compiler takes.

Besides the names in `__all__`, there is an `expand_<op>` for every op, its name in lower case.
"""

from __future__ import annotations

from importlib import import_module

__version__ = "0.3.0"

# Not typing's: the command sets the garbage collector up before it imports anything large.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from expanders.expansion.catalogue import get_expander_op_list
    from expanders.expansion.cell import Cell, expander
    from expanders.expansion.dispatch import expand, get_op_expander
    from expanders.expansion.op import MixedPrecisionType
    from expanders.ir.arrays import Outcome
    from expanders.ir.primitive import Primitive
    from expanders.ir.registry import domain_registry, get_vm_impl_fn, vm_impl_registry
    from expanders.ir.scalars import Number, prim_to_function
    from expanders.ir.signature import Access, Kind, Signature
    from expanders.ir.tensor import Tensor
    from expanders.support.errors import Declined, ExpanderError, InvalidRequest, UnknownOp
    from expanders.vm.interpreter import run
    from expanders.wire.graph import CompositeGraph as Graph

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
    "expansion.catalogue": ("get_expander_op_list",),
    "expansion.cell": ("Cell", "expander"),
    "expansion.op": ("MixedPrecisionType",),
    "expansion.dispatch": ("expand", "get_op_expander"),
    "support.errors": ("Declined", "ExpanderError", "InvalidRequest", "UnknownOp"),
    "ir.primitive": ("Primitive",),
    "ir.registry": ("domain_registry", "get_vm_impl_fn", "vm_impl_registry"),
    "ir.scalars": ("Number", "prim_to_function"),
    "ir.signature": ("Access", "Kind", "Signature"),
    "ir.tensor": ("Tensor",),
    "ir.arrays": ("Outcome",),
    "vm.interpreter": ("run",),
    "wire.graph": ("Graph",),
}
_CLASS_NAMES = {"Graph": "CompositeGraph"}


def __getattr__(name: str) -> Any:
    if name.startswith("expand_"):
        cell = import_module("expanders.expansion.catalogue").find(name.removeprefix("expand_"))
        if cell is not None:
            return cell
    elif name in ("mindspore", "onnx"):
        return import_module(f"expanders.{name}")
    for module, names in _HOMES.items():
        if name in names:
            # The registries and a Tensor's operators need the built-in primitives and the catalogue.
            if module.startswith("ir."):
                import_module("expanders.primitives")
                import_module("expanders.expansion.catalogue")
            value = globals()[name] = getattr(
                import_module(f"expanders.{module}"), _CLASS_NAMES.get(name, name)
            )
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *(f"expand_{key}" for key in import_module("expanders.expansion.catalogue").all_keys())]
