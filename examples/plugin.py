"""Two ops of your own. Try: gkernel --plugin examples/plugin.py request Mish 'f16[8,128]'"""

from typing import Any, Callable

import numpy as np

from expanders import Primitive, Signature, Tensor, domain_registry, expander, vm_impl_registry
from expanders.ops import softplus, tanh


@expander("Mish")
def expand_mish(x: Tensor) -> Tensor:
    """x tanh(ln(1 + e^x))."""
    return x * tanh(softplus(x))


# The definition that `gkernel verify` judges the graph by.
@vm_impl_registry.register("Mish")
def mish(primitive: Primitive) -> Callable[..., Any]:
    return lambda x: x * np.tanh(np.logaddexp(0, x))


class Cbrt(Primitive):
    """A primitive that your own compiler knows."""

    signatures = (Signature("x"),)

    def compute(self, x: Any) -> Any:
        return np.cbrt(x)

    def bprop(self, x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        return dy / (3 * y * y)


cbrt = Cbrt()


@expander("CubeSide", returns="side")
def expand_cubeside(mass: Tensor, *, density: float = 1.0) -> Tensor:
    """The side of a cube of this mass."""
    return cbrt(mass / density)


@vm_impl_registry.register("CubeSide")
def cube_side(primitive: Primitive) -> Callable[..., Any]:
    return lambda mass: (mass / primitive.get_attr_dict()["density"]) ** (1 / 3)


# Inputs are drawn from all reals; this maps them to where the op is defined.
@domain_registry.register("CubeSide")
def positive_mass(mass: Any, **attrs: Any) -> Any:
    return np.abs(mass)
