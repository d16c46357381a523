"""How a built-in primitive is declared: its meaning, signature, inference, kernel and gradient in one call.

Its simplifications and lowering rules follow the declaration, as decorated functions.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, Callable

from expanders.ir import dtypes, shapes
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Inferred, Primitive, broadcast_with
from expanders.ir.registry import vm_impl_registry
from expanders.ir.scalars import prim_to_function
from expanders.ir.shapes import Shape
from expanders.ir.signature import REQUIRED, Keywords, Signature, keywords_of
from expanders.ir.tensor import BUILT_IN, Tensor, full
from expanders.support.errors import InvalidRequest

Function = Callable[..., Any]

_TRAITS = (
    "is_builtin",
    "elementwise",
    "commutes",
    "rounds",
    "only_moves_data",
    "has_effect",
    "is_repeatable",
    "simplifications",
)

TO_BOOL = dict.fromkeys(dtypes.ALL, "bool")
_UNCHANGED = {dtype: dtype for dtype in dtypes.ALL}


class BuiltIn(Primitive):
    """Each function takes the operands, then the attrs by name. Before those, `kernel` takes NumPy, so that
    declaring does not import it; after the operands, `gradient` takes the result and the result's gradient.

    A gradient may have the result's shape and dtype: the gradient pass sums it back and casts it.
    `meaning` is the specification that a back end is written from, edge cases included.
    """

    is_builtin = True
    # Set at once, since behind a cached property each of an instance's attributes is slower to read.
    keywords: Keywords = ()

    def __init__(
        self,
        name: str,
        signatures: Sequence[Signature],
        *,
        infer: Callable[..., Inferred],
        kernel: Function,
        gradient: Function | None,
        meaning: str = "",
        **traits: bool,
    ) -> None:
        super().__init__(name, signatures)
        self.meaning = meaning
        self._infer, self._kernel, self._gradient = infer, kernel, gradient
        # On the instance, where Python finds them soonest.
        for trait in _TRAITS:
            setattr(self, trait, traits.pop(trait, getattr(self, trait)))
        assert not traits, traits
        self.keywords = keywords_of(signatures)
        BUILT_IN[name] = self
        vm_impl_registry.register_builtin(name)(self._function)

    def __reduce__(self) -> tuple[Any, ...]:
        return Primitive.named, (self.name,)

    def __copy__(self) -> BuiltIn:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        return self._infer(*operands, **attrs if len(attrs) == len(self.keywords) else self.own(attrs))

    def bprop(self, *tensors: Tensor) -> Sequence[Tensor | None] | Tensor:
        if self._gradient is None:
            return (None,) * (len(tensors) - 2)
        gradients: Sequence[Tensor | None] = self._gradient(*tensors, **self.own(self.attrs))
        return gradients

    def own(self, attrs: Attrs) -> Attrs:
        """The declared attrs among a node's, which a user or a target may have added to."""
        return {name: attrs[name] for name, _, _ in self.keywords if name in attrs}

    def _function(self, primitive: Primitive | str) -> Function:
        given = {} if isinstance(primitive, str) else primitive.attrs
        attrs = {name: given.get(name, default) for name, default, _ in self.keywords}
        stated = {name: value for name, value in attrs.items() if value is not REQUIRED}
        return partial(self._kernel, import_module("numpy"), **stated)


class Elementwise(BuiltIn):
    """Operands of one dtype, broadcast together. `results` maps that dtype to the result's.

    `fold` gives its value on numbers: a scalar primitive's name, or a function. `identity` is the second
    operand that leaves the first as it is. `ulps` bounds the error of each lowering rule by itself, after it
    is divided by `condition`, a function of NumPy and the operands, where one is given.
    """

    elementwise = True

    def __init__(
        self,
        operands: str,
        name: str,
        takes: frozenset[str],
        *,
        results: dict[str, str] | None = None,
        fold: str | Function | None = None,
        identity: float | None = None,
        ulps: float = 0.5,
        condition: Function | None = None,
        **declaration: Any,
    ) -> None:
        signatures = [Signature(operand, dtypes=takes) for operand in operands]
        super().__init__(name, signatures, infer=self.infer, **declaration)
        self._results = results or _UNCHANGED
        self._fold = scalar(fold) if isinstance(fold, str) else fold
        self._identity = identity
        self.ulps, self.condition = ulps, condition

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        x, y = operands[0], operands[-1]
        shape, format = x.shape, x.format
        if y.shape and (y.shape is not shape or y.format != format):
            shape, format = broadcast_with(shape, format, y)
        return shape, self._results[x.dtype], format

    def on_constants(self, operands: tuple[Tensor, ...]) -> Tensor | None:
        x, y = operands[0], operands[-1]
        if y.value is not None:
            if not y.shape and y.value == self._identity:
                return x
            return None if x.value is None else self._folded(operands)
        if x.value is not None and self.commutes and not x.shape and x.value == self._identity:
            return y
        return None

    def _folded(self, operands: Sequence[Tensor]) -> Tensor | None:
        if self._fold is None:
            return None
        shape, dtype, _ = self.infer(operands, {})
        try:
            value = self._fold(*[operand.value for operand in operands])
        except (ArithmeticError, ValueError):
            return None
        return full(shape, value, dtype) if dtypes.holds(dtype, value) else None


unary = partial(Elementwise, "x")
binary = partial(Elementwise, "xy")


def scalar(name: str) -> Function:
    function = prim_to_function(name)
    assert function is not None, name
    return function


def moving(
    name: str,
    signatures: Sequence[Signature],
    *,
    shape: Callable[..., Shape],
    keeps_format: bool = False,
    kind: type[BuiltIn] = BuiltIn,
    **declaration: Any,
) -> BuiltIn:
    """A primitive that moves its first operand's elements. `shape` takes shapes, then the attrs."""
    shape_of = shape

    def infer(x: Node, *others: Node, **attrs: Any) -> Inferred:
        shape = shapes.within_limits(shape_of(x.shape, *[each.shape for each in others], **attrs))
        return shape, x.dtype, x.format if keeps_format and len(shape) == len(x.shape) else DEFAULT

    return kind(name, signatures, infer=infer, rounds=False, only_moves_data=True, **declaration)


def require(holds: bool, primitive: str, shape: Shape, /, **attrs: object) -> None:
    if not holds:
        shown = {name: list(value) if isinstance(value, tuple) else value for name, value in attrs.items()}
        listed = ", ".join(f"{name} {value}" for name, value in shown.items())
        raise InvalidRequest(f"{primitive} of shape {list(shape)} cannot take {listed}")


def widest(array: Any) -> Any:
    """For kernels: floats as float64, so that a sum is rounded once."""
    return import_module("expanders.ir.arrays").widest(array)
