"""Primitive: the declaration of one operation of the IR."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Callable, ClassVar

from expanders.ir import shapes
from expanders.ir.formats import DEFAULT
from expanders.ir.node import NO_ATTRS, Attrs, Node
from expanders.ir.registry import bprop_registry, get_vm_impl_fn
from expanders.ir.shapes import Shape
from expanders.ir.signature import Kind, Signature, bind_attrs, group_dtypes, match_operands
from expanders.support.errors import Declined, InvalidDefinition, InvalidRequest

if TYPE_CHECKING:
    from expanders.ir.tensor import Tensor

Hook = Callable[[Node, "tuple[Any, ...]", Any], object]
Inferred = tuple[Shape, str, str]


class Primitive:
    """Calling a primitive on tensors checks them against its signatures and emits a node.

    A subclass may define `signatures`, `infer`, `compute` and `bprop`. Without them it takes any
    operands of one dtype, broadcasts them, and gets its functions from the registries.
    """

    signatures: Sequence[Signature] = (Signature("inputs", kind=Kind.VARIADIC),)

    # What the transforms may assume.
    elementwise = False
    rounds = True
    only_moves_data = False

    # A graph on the wire names its primitives; the first one declared under a name answers to it.
    declared: ClassVar[dict[str, Primitive]] = {}
    subclasses: ClassVar[dict[str, type[Primitive]]] = {}
    # Counts the changes to primitives' attrs, each of which may change what an op emits.
    revision: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith(f"{__package__}."):
            Primitive.subclasses[cls.__name__] = cls

    def __init__(self, name: str | None = None, signatures: Sequence[Signature] | None = None) -> None:
        self.name = name or type(self).__name__
        if signatures is not None:
            self.signatures = tuple(signatures)
        self.attrs: Attrs = {}
        self.hook: Hook | None = None
        Primitive.declared.setdefault(self.name, self)

    @staticmethod
    def named(name: str) -> Primitive:
        """The primitive that answers to a name. One that nobody declared knows nothing but its name."""
        if name in Primitive.declared:
            return Primitive.declared[name]
        # A subclass's own __init__ may want arguments; the node that names it brings the attrs instead.
        primitive = object.__new__(Primitive.subclasses.get(name, Undeclared))
        primitive.name, primitive.attrs, primitive.hook = name, {}, None
        return primitive

    @property
    def is_builtin(self) -> bool:
        cls = type(self)
        return cls not in (Primitive, Undeclared) and cls.__module__.startswith(f"{__package__}.")

    def __repr__(self) -> str:
        return f"Primitive({self.name!r})"

    def add_attr(self, name: str, value: Any) -> Primitive:
        """Sets an attr for every node emitted from now on."""
        self.attrs[name] = value
        Primitive.revision += 1
        return self

    def get_attr_dict(self) -> Attrs:
        return dict(self.attrs)

    def set_hook(self, hook: Hook | None) -> None:
        """Has the interpreter call `hook(node, inputs, result)` after each node of this primitive."""
        self.hook = hook

    def with_attrs(self, attrs: Attrs) -> Primitive:
        """The primitive as one node uses it."""
        if not attrs:
            return self
        bound = copy.copy(self)
        bound.attrs = {**self.attrs, **attrs}
        return bound

    def __call__(self, *arguments: Tensor | float, **attrs: Any) -> Tensor:
        pairs = match_operands(self.name, self.signatures, arguments)
        groups = group_dtypes(self.name, pairs)
        tensors = [argument for argument in arguments if isinstance(argument, Node)]
        if not tensors:
            raise InvalidDefinition(f"{self.name} needs a tensor among its operands")
        trace = tensors[0].trace
        operands = tuple(
            argument
            if isinstance(argument, Node)
            else trace.constant(argument, groups.get(signature.dtype_group, trace.float_dtype))
            for signature, argument in pairs
        )
        return self.apply(operands, self.bind({**self.attrs, **attrs}))  # type: ignore[arg-type]

    def bind(self, given: Attrs) -> Attrs:
        """A node's attrs: the declared ones checked and in order, then any others, lists as tuples."""
        attrs = {**bind_attrs(self.name, self.signatures, given)}
        for name, value in given.items():
            attrs.setdefault(name, value)
        return {name: tuple(value) if isinstance(value, list) else value for name, value in attrs.items()}

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        """Emits a node from arguments that are already bound. Subclasses simplify here."""
        return operands[0].trace.emit(self, operands, attrs)

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        """The result's shape, dtype and format."""
        if not operands:
            raise InvalidRequest(f"{self.name} needs an operand")
        shape, format = operands[0].shape, operands[0].format
        for operand in operands[1:]:
            shape, format = broadcast_with(shape, format, operand)
        return shape, operands[0].dtype, format

    def compute(self, *arrays: Any) -> Any:
        """The primitive's value on NumPy arrays."""
        function = get_vm_impl_fn(self)
        if function is None:
            raise InvalidDefinition(f"primitive {self.name} has no vm implementation")
        return function(*arrays)

    @property
    def own_compute(self) -> Callable[..., Any] | None:
        return self.compute if type(self).compute is not Primitive.compute else None

    def bprop(self, *tensors: Tensor) -> Sequence[Tensor | None] | Tensor:
        """Given the operands, the result and the result's gradient: a gradient or None per operand."""
        rule = bprop_registry.get(self)
        if rule is None:
            raise Declined(f"primitive {self.name} has no bprop")
        gradients: Sequence[Tensor | None] = rule(*tensors, **self.attrs)
        return gradients


class Undeclared(Primitive):
    """A name in somebody's graph. It runs if a vm implementation is registered under that name."""


def broadcast_with(shape: Shape, format: str, operand: Node) -> tuple[Shape, str]:
    """The shape and format that result when one more operand joins."""
    joint = shapes.broadcast(shape, operand.shape)
    if joint is None:
        raise InvalidRequest(
            f"shapes must broadcast, got {list(shape)} and {list(operand.shape)}", (operand, "shape")
        )
    if joint != shape and joint != operand.shape:
        shapes.within_limits(joint, (operand, "shape"))
    if format == DEFAULT or len(shape) != len(joint):
        format = operand.format if len(operand.shape) == len(joint) else DEFAULT
    return joint, format
