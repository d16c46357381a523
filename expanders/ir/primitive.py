"""Primitive: the declaration of one operation of the IR."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from math import isfinite
from numbers import Integral, Real
from typing import Any, Callable, ClassVar, Optional, TypeVar, overload

from expanders.ir import dtypes, shapes
from expanders.ir.builder import current
from expanders.ir.formats import DEFAULT
from expanders.ir.node import NO_ATTRS, Attrs, Node
from expanders.ir.registry import get_vm_impl_fn
from expanders.ir.shapes import Shape
from expanders.ir.signature import (
    REQUIRED,
    Access,
    Keywords,
    Kind,
    Signature,
    group_dtypes,
    keywords_of,
    match_operands,
)
from expanders.ir.sizes import WHEN_WRITTEN, Size
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.support.errors import Declined, InvalidDefinition, InvalidRequest, brief

Hook = Callable[[Node, "tuple[Any, ...]", Any], object]
Inferred = tuple[Shape, str, str]
# From a node's operands and attrs to other steps with the same value, or None where it does not apply.
NodeRule = Callable[..., "Tensor | None"]
AnyRule = TypeVar("AnyRule", bound=NodeRule)
# A call's dtypes, with None for a bare number; and each such number's position, signature and group's dtype.
_Dtypes = tuple[Optional[str], ...]
_Numbers = list[tuple[int, Signature, Optional[str]]]


class Lowering:
    """Unless it is `exact`, a rule gets half-precision operands as float32, and is rounded once.

    A `last_resort` makes tensors far larger than the node's own, so a route with more nodes is preferred.
    A fraction in place of True ranks it before other last resorts.
    """

    def __init__(self, apply: NodeRule, exact: bool, last_resort: float = False) -> None:
        self.apply = apply
        self.exact = exact
        self.last_resort = last_resort


class Primitive:
    """Calling a primitive on tensors checks them against its signatures and adds a node to the graph.

    A subclass may define `signatures`, `infer`, `compute` and `bprop`. Without them it takes any
    operands of one dtype, broadcasts them, and gets its function from the registry.
    """

    signatures: Sequence[Signature] = (Signature("inputs", kind=Kind.VARIADIC),)

    # What the passes may assume.
    is_builtin = False
    elementwise = False
    commutes = False
    rounds = True
    only_moves_data = False
    # A node with an effect is kept even if nothing uses its result.
    has_effect = False
    # Whether two nodes with the same operands and attrs are one.
    is_repeatable = True
    # Every target takes it as it is: an array constant, or a node of a model that is to be left in.
    is_opaque = False
    # It is folded even where its result is larger than its operands.
    always_folds = False
    # The graphs that it holds, such as the branches of an If.
    subgraphs: tuple[Any, ...] = ()

    simplifications: tuple[NodeRule, ...] = ()

    # What `gkernel conformance` runs: the operands' shapes, and the attrs. An elementwise one needs none.
    examples: tuple[tuple[tuple[Shape, ...], Attrs], ...] = ()
    # Maps any operands to ones for which the result is defined. It takes NumPy, the arrays and the attrs.
    domain: Callable[..., Sequence[Any]] | None = None

    # Users' primitives by name: the first instance, or the class until there is one.
    _from_users: ClassVar[dict[str, Primitive | type[Primitive]]] = {}
    _lowerings: ClassVar[dict[str, list[Lowering]]] = {}
    # Counts the changes to primitives' attrs and rules, each of which may change a reply.
    revision: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("expanders."):
            Primitive._from_users[cls.__name__] = cls

    def __init__(self, name: str | None = None, signatures: Sequence[Signature] | None = None) -> None:
        self._name(name or type(self).__name__)
        if signatures is not None:
            self.signatures = tuple(signatures)
        # `Primitive("Add")` declares nothing: it only names a primitive, as `get_vm_impl_fn` takes it.
        only_names = type(self) is Primitive and signatures is None and self.name in BUILT_IN
        is_users = type(self) is Primitive or not type(self).__module__.startswith("expanders.")
        if is_users and not (only_names or isinstance(self._from_users.get(self.name), Primitive)):
            self._from_users[self.name] = self

    def _name(self, name: str) -> None:
        self.name = name
        # Tells a user's primitive from the built-in one of the same name.
        self.key = name if self.is_builtin else f"user's {name}"
        self.attrs: Attrs = {}
        self.hook: Hook | None = None
        # The calls that have fitted the signatures, so that each kind is checked once.
        self._accepted: dict[_Dtypes, _Numbers] = {}

    @staticmethod
    def named(name: str) -> Primitive:
        """A user's primitive of this name, else the built-in one, else one that knows only its name."""
        found: Any = Primitive._from_users.get(name) or BUILT_IN.get(name) or Undeclared
        if isinstance(found, type):
            # A subclass's own __init__ may want arguments; the node that names it brings the attrs instead.
            found = object.__new__(found)
            found._name(name)
        primitive: Primitive = found
        return primitive

    @staticmethod
    def names() -> list[str]:
        return [*BUILT_IN, *Primitive._from_users]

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

    def example(self, *operand_shapes: Shape, **attrs: Any) -> None:
        """Declares a node to test in each dtype. An attr `dst_type` that is left out is that dtype."""
        self.examples = (*self.examples, (operand_shapes, attrs))

    def simplification(self, rule: AnyRule) -> AnyRule:
        """Declares a rule that is tried, on every target, as each node is made."""
        self.simplifications = (*self.simplifications, rule)
        return rule

    @overload
    def lowering(self, rule: AnyRule, *, exact: bool = False, last_resort: float = False) -> AnyRule: ...

    @overload
    def lowering(
        self, *, exact: bool = False, last_resort: float = False
    ) -> Callable[[AnyRule], AnyRule]: ...

    def lowering(
        self, rule: NodeRule | None = None, *, exact: bool = False, last_resort: float = False
    ) -> Any:
        """Declares a way to compute the primitive for a target that lacks it."""
        if rule is None:
            return lambda rule: self.lowering(rule, exact=exact, last_resort=last_resort)
        self._lowerings.setdefault(self.key, []).append(Lowering(rule, exact, last_resort))
        Primitive.revision += 1
        return rule

    @property
    def lowerings(self) -> Sequence[Lowering]:
        return self._lowerings.get(self.key, ())

    def __call__(self, *arguments: Tensor | float, **given: Any) -> Tensor:
        operands: Any = arguments
        given_dtypes: list[str | None] = []
        has_constant = False
        for each in arguments:
            if isinstance(each, Tensor):
                given_dtypes.append(each.dtype)
                has_constant = has_constant or each.value is not None
            else:
                given_dtypes.append(None)
        kinds = tuple(given_dtypes)
        numbers = self._accepted.get(kinds)
        if numbers is None:
            operands, numbers = self._checked(arguments, kinds)
        if numbers:
            operands = _with_constants(operands, numbers)
        if self.attrs:
            given = {**self.attrs, **given}
        declared = self.declared_attrs(given) if self.keywords else NO_ATTRS
        if (has_constant or numbers) and (simpler := self.on_constants(operands)) is not None:
            return simpler
        for rule in self.simplifications:
            if (simpler := rule(*operands, **declared)) is not None:
                return simpler
        if given and not given.keys() <= declared.keys():
            declared = self._with_others(declared, given)
        return self.emit(operands, declared)

    def on_constants(self, operands: tuple[Tensor, ...]) -> Tensor | None:
        """A simpler result, given that an operand is a bare number or has a known value."""
        return None

    def _checked(self, arguments: Sequence[Any], given: _Dtypes) -> tuple[tuple[Any, ...], _Numbers]:
        """The arguments with their defaults, and the bare numbers among them."""
        pairs = match_operands(self.name, self.signatures, arguments)
        groups = group_dtypes(self.name, pairs)
        numbers = [
            (at, signature, groups.get(signature.dtype_group))
            for at, (signature, argument) in enumerate(pairs)
            if not isinstance(argument, Tensor)
        ]
        # Whether an operand may be written does not follow from its dtype.
        only_reads = all(signature.access is Access.READ for signature, _ in pairs)
        if only_reads and len(given) == len(pairs) <= len(self.signatures):
            self._accepted[given] = numbers
        return tuple([argument for _, argument in pairs]), numbers

    @cached_property
    def keywords(self) -> Keywords:
        return keywords_of(self.signatures)

    def declared_attrs(self, given: Attrs) -> Attrs:
        """The attrs that the signatures declare, in order and in normal form, with defaults filled in."""
        attrs = {}
        for name, default, convert in self.keywords:
            value = given.get(name, default)
            if value is REQUIRED:
                raise InvalidRequest(f"{self.name} is missing its attr {name}")
            try:
                attrs[name] = convert(value) if convert else _hashable(value)
            except (TypeError, ValueError):
                raise InvalidRequest(f"{self.name} does not take {brief(value)} for {name}") from None
        return attrs

    def bind(self, given: Attrs) -> Attrs:
        """A node's attrs: the declared ones, then any others."""
        return self._with_others(self.declared_attrs(given), given)

    @staticmethod
    def _with_others(declared: Attrs, given: Attrs) -> Attrs:
        return {**declared, **{name: _hashable(each) for name, each in given.items() if name not in declared}}

    def emit(
        self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS, inferred: Inferred | None = None
    ) -> Tensor:
        """The node for arguments that are already checked, unsimplified: an equal one, or a new one.

        A caller that has the result's type at hand passes it as `inferred`.
        """
        builder = current()
        known: dict[tuple[Any, ...], Tensor] = builder.known
        key = (self.key, operands, *attrs.items()) if attrs else (self.key, operands)
        if key in known:
            return known[key]
        if not attrs and self.commutes and (swapped := (self.key, operands[::-1])) in known:
            return known[swapped]
        shape, dtype, format = inferred or self.infer(operands, attrs)
        if not (self.is_builtin or inferred):
            # A user's `infer` may give a list, and -1 for a size.
            shape = shapes.named(tuple(shape))
        node = Tensor(shape, dtype, format, self, operands, attrs)
        builder.nodes.append(node)
        if self.is_repeatable:
            known[key] = node
        return node

    def copy(self, node: Tensor, operands: tuple[Tensor, ...]) -> Tensor:
        """The same node on other operands of the same types."""
        new = self.emit(operands, node.attrs, (node.shape, node.dtype, node.format))
        if node.value is not None:
            new.value = node.value
        if node.notes and not new.notes:
            new.notes = node.notes
        if node.further_results and not new.further_results:
            add_results(new, node.further_results)
        return new

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        """The result's shape, dtype and format."""
        if not operands:
            raise InvalidRequest(f"{self.name} needs an operand")
        return broadcast(operands, operands[0].dtype)

    def compute(self, *arrays: Any) -> Any:
        """The primitive's value on NumPy arrays."""
        function = get_vm_impl_fn(self)
        if function is None:
            raise InvalidDefinition(f"primitive {self.name} has no vm implementation")
        return function(*arrays)

    @property
    def own_compute(self) -> Callable[..., Any] | None:
        return self.compute if type(self).compute is not Primitive.compute else None

    def bprop(self, *tensors: Any) -> Sequence[Tensor | None] | Tensor:
        """Given the operands, the result and the result's gradient: a gradient or None per operand."""
        namesake: Any = BUILT_IN.get(self.name)
        if namesake is None:
            raise Declined(f"primitive {self.name} has no bprop")
        gradients: Sequence[Tensor | None] = namesake.with_attrs(self.attrs).bprop(*tensors)
        return gradients


class Undeclared(Primitive):
    """A name in somebody's graph: a fused op, or anything that has a vm implementation under that name."""

    has_effect = True
    is_repeatable = False


_FURTHER_RESULT = Undeclared("result")


def add_results(node: Tensor, types: Sequence[Any]) -> None:
    """Gives the node further results, each of the shape, dtype and format of one of `types`."""
    node.further_results = tuple(
        Tensor(each.shape, each.dtype, each.format, _FURTHER_RESULT, (node,)) for each in types
    )


def constant(value: Any, dtype: str) -> Tensor:
    """A scalar. One that no operand on the wire can hold (infinite, bool, complex, a size) is a Fill node."""
    kind = type(value)
    if not ((kind is float or kind is int) and dtypes.holds(dtype, value)):
        if not isinstance(value, (int, float)) and isinstance(value, Real):
            value = int(value) if isinstance(value, Integral) else float(value)
        if not is_literal(value, dtype):
            return BUILT_IN["Fill"](shape=(), value=value, dst_type=dtype)
    known, key = current().known, (dtype, value)
    tensor: Tensor | None = known.get(key)
    if tensor is None:
        tensor = known[key] = Tensor((), dtype)
        # 0.0 and -0.0 are one key here, so the bytes of a reply must not depend on which came first.
        tensor.value = value if kind is Size else value + 0.0 if dtype in dtypes.FLOATS else int(value)
    return tensor


def _with_constants(arguments: Sequence[Any], numbers: _Numbers) -> tuple[Tensor, ...]:
    """Each bare number becomes a constant of its group's dtype."""
    operands = [*arguments]
    for at, signature, dtype in numbers:
        operands[at] = constant(operands[at], dtype or _dtype_for(signature))
    return tuple(operands)


def is_literal(value: Any, dtype: str) -> bool:
    """Whether the number can stand as a constant operand. One that is no value of the dtype is refused."""
    if type(value) is Size and value.binding != WHEN_WRITTEN:
        return False
    if type(value) is Size and dtype in ("float32", "float64"):
        return True
    if not isinstance(value, (int, float, Size)):
        raise InvalidDefinition(f"an operand must be a tensor or a number, got {brief(value)}")
    number: Any = value
    if dtype not in dtypes.REALS or (dtype in dtypes.FLOATS and not isfinite(number)):
        return False
    if dtypes.holds(dtype, number):
        return True
    if dtype not in dtypes.FLOATS and number % 1:
        raise InvalidRequest(f"a constant for an {dtype} tensor must be whole, got {value}")
    raise Declined(f"the constant {value} is not a finite {dtype}")


def _dtype_for(signature: Signature) -> str:
    """The dtype of a bare number that has no tensor to take it from."""
    usual = (current().float_dtype, "int32", "bool")
    return next((dtype for dtype in usual if dtype in signature.dtypes), usual[0])


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def broadcast(operands: Sequence[Node], dtype: str) -> Inferred:
    """The type of an elementwise result of this dtype."""
    shape, format = operands[0].shape, operands[0].format
    for operand in operands:
        if operand.shape and (operand.shape is not shape or operand.format != format):
            shape, format = broadcast_with(shape, format, operand)
    return shape, dtype, format


def broadcast_with(shape: Shape, format: str, operand: Node) -> tuple[Shape, str]:
    """The shape and format that result when one more operand joins."""
    other = operand.shape
    if other == (1,) and shape:
        joint: Shape | None = shape
    else:
        joint = other if shape == (1,) and other else shapes.broadcast(shape, other)
    if joint is None:
        raise InvalidRequest(
            f"shapes must broadcast, got {list(shape)} and {list(operand.shape)}", (operand, "shape")
        )
    if joint is not shape and joint is not other:
        shapes.within_limits(joint, (operand, "shape"))
    if format == DEFAULT or len(shape) != len(joint):
        format = operand.format if len(other) == len(joint) else DEFAULT
    return joint, format
