"""A primitive of constants is folded to the value that it would have computed."""

import math

import pytest

import expanders
from expanders.expansion.dispatch import expansion_of
from expanders.ops import primitives as p

from .support import Applying, request

A, B = 6.25, -2.5
VALUES = {
    **{"Neg": -A, "Abs": A, "Sign": 1, "Floor": 6, "Sqrt": 2.5, "Rsqrt": 0.4, "Reciprocal": 0.16},
    **{name: getattr(math, name.lower())(A) for name in ("Exp", "Log", "Tanh", "Erf", "Sin", "Cos", "Atan")},
}
BINARY_VALUES = {
    **{"Add": 3.75, "Sub": 8.75, "Mul": -15.625, "RealDiv": -2.5, "Div": -2.5, "FloorDiv": -3},
    **{"Mod": 1.25, "FloorMod": -1.25, "Pow": 0.01024, "Maximum": A, "Minimum": B},
}


@pytest.mark.parametrize(("name", "expected"), [*VALUES.items(), *BINARY_VALUES.items()])
def test_a_primitive_of_constants_has_its_value(name, expected):
    constants = (A,) if name in VALUES else (A, B)
    cell = Applying(lambda x: x + getattr(p, name)(*map(x.full_like, constants)))
    graph = expansion_of(request("Applying f64[2]"), cell=cell).graph
    assert expanders.run(graph, [[0, 0]]).outputs[0].tolist() == pytest.approx([expected] * 2, rel=1e-14)
