"""Every lowering rule of every elementwise primitive by itself, and the routes that they join into."""

import math
from fractions import Fraction
from types import FunctionType

import numpy as np
import pytest

from expanders import primitives as p
from expanders.ir import dtypes
from expanders.ir.arrays import rounded
from expanders.ir.builder import Builder
from expanders.ir.primitive import Lowering
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.primitives import polynomials
from expanders.primitives.elementary import tanh_from_exp
from expanders.targets.akg import AKG

from ..support import graph_of, names
from .sweeping import CHIPS, DIVISIONS, EVERYTHING, SMALL, assert_right, operands, results

DTYPES = ("float32", "float64", "int8", "uint8", "int32", "int64", "uint64", "bool", "complex64")
CONSTANTS = (0, 1, -1, 2, 3, -2, 7, -9, 16, 17, 0.5, -0.5, 2.5, 0.3, -0.9, 1e-40, 3e38, math.inf, -math.inf)
ELEMENTWISE = [each for each in BUILT_IN.values() if each.elementwise and each.lowerings]


def operand_dtypes(primitive):
    return primitive.signatures[-1].dtypes


def arity(primitive):
    return len(primitive.signatures)


def applies(rule, dtype, values):
    with Builder():
        tensors = [
            Tensor((2,), dtype) if x is None else p.Fill(shape=(), value=x, dst_type=dtype) for x in values
        ]
        return rule.apply(*tensors) is not None


def constant_forms(primitive, dtype):
    """None stands for a tensor."""
    is_float = dtype in dtypes.FLOATS
    values = [rounded(x, dtype).item() for x in CONSTANTS if is_float or dtypes.holds(dtype, x)]
    forms = [form for x in values for form in ((None, x), (x, None))]
    return [form for form in forms if is_float or _is_ever_defined(primitive, form, dtype)]


def _is_ever_defined(primitive, form, dtype):
    arrays = [np.array([1 if each is None else each], dtype) for each in form]
    return not primitive.domain or np.array_equal(primitive.domain(np, *arrays), arrays)


def with_constants(function, forms, dtype):
    def applied(x):
        filled = [
            [x if c is None else p.Fill(shape=(), value=c, dst_type=dtype) for c in form] for form in forms
        ]
        return tuple(function(*each).broadcast_to(x.shape) for each in filled)

    return applied


def assert_right_with_constants(primitive, function, forms, dtype, target, bound):
    x = operands(dtype, 1)[0][:400]
    for form, got in zip(forms, results(with_constants(function, forms, dtype), [x], target)):
        assert_right(primitive, [x if c is None else np.full_like(x, c) for c in form], got, bound)


RULES = {
    f"{primitive.name}-{at}-{rule.apply.__name__}": (primitive, rule)
    for primitive in ELEMENTWISE
    for at, rule in enumerate(primitive.lowerings)
}


@pytest.mark.parametrize(("primitive", "rule"), RULES.values(), ids=RULES)
def test_a_rule_by_itself(primitive, rule):
    bound, tried = primitive.ulps, 0
    for dtype in [each for each in DTYPES if each in operand_dtypes(primitive)]:
        if applies(rule, dtype, [None] * arity(primitive)):
            arrays = operands(dtype, arity(primitive))
            assert_right(primitive, arrays, results(rule.apply, arrays, EVERYTHING)[0], bound)
            tried += 1
        if arity(primitive) == 2 and dtype in ("float32", "int32"):
            forms = [form for form in constant_forms(primitive, dtype) if applies(rule, dtype, form)]
            if forms:
                assert_right_with_constants(primitive, rule.apply, forms, dtype, EVERYTHING, bound)
                tried += 1
    assert tried


def branch_points(rule, count):
    """The sizes of the constants that a rule compares with."""
    with Builder() as builder:
        rule.apply(*[Tensor((2,), "float32") for _ in range(count)])
    tests = [
        node for node in builder.nodes if node.dtype == "bool" or node.primitive in (p.Maximum, p.Minimum)
    ]
    return sorted(
        {abs(x.value) for node in tests for x in node.operands if x.value and math.isfinite(x.value)}
    )


def around(points):
    """From half to twice each point, on both sides of 0, and every float that is next to one."""
    near = 1 + np.arange(-64, 65) * 2.0**-24
    factors = np.concatenate([np.geomspace(0.5, 2, 60_000 // max(len(points), 3)), near])
    x = rounded(np.outer(points, factors).ravel(), "float32")
    return np.concatenate([x, -x])


def assert_right_around_its_branch_points(primitive, rule):
    count = arity(primitive)
    x = around(branch_points(rule, count))
    others = np.resize(operands("float32", 1)[0], x.size)
    for swept in range(count):
        arrays = [x if at == swept else others for at in range(count)]
        assert_right(primitive, arrays, results(rule.apply, arrays, EVERYTHING)[0], primitive.ulps)


BRANCHING = {
    name: (primitive, rule)
    for name, (primitive, rule) in RULES.items()
    if "float32" in operand_dtypes(primitive) and branch_points(rule, arity(primitive))
}


@pytest.mark.parametrize(("primitive", "rule"), BRANCHING.values(), ids=BRANCHING)
def test_a_rule_around_its_branch_points(primitive, rule):
    assert_right_around_its_branch_points(primitive, rule)


def test_a_branch_point_in_the_wrong_place_is_noticed():
    code = tanh_from_exp.__code__
    assert 0.625 in code.co_consts
    moved = code.replace(co_consts=tuple(0.25 if each == 0.625 else each for each in code.co_consts))
    rule = Lowering(FunctionType(moved, tanh_from_exp.__globals__), exact=False)
    with pytest.raises(AssertionError, match="ULP"):
        assert_right_around_its_branch_points(p.Tanh, rule)


@pytest.mark.parametrize("dtype", sorted(dtypes.FLOATS))
@pytest.mark.parametrize(
    "primitive",
    [each for each in ELEMENTWISE if "float32" in operand_dtypes(each)],
    ids=lambda each: each.name,
)
def test_a_whole_route_on_the_small_target(primitive, dtype):
    arrays = operands(dtype, arity(primitive))
    bound = 0.51 if dtype in dtypes.HALVES else 6 if primitive.rounds else 0
    assert_right(primitive, arrays, results(primitive, arrays, SMALL)[0], bound)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("lacking", ["Sqrt", "Reciprocal", "Floor", "Sqrt,Reciprocal,Floor,Neg,Maximum"])
@pytest.mark.parametrize("name", ["Sqrt", "Rsqrt", "RealDiv", "Tanh", "Erfc", "Pow", "FloorDiv", "Sin"])
def test_a_longer_route_on_a_smaller_target(name, lacking, dtype):
    primitive, target = BUILT_IN[name], SMALL.without(lacking.split(","))
    arrays = operands(dtype, arity(primitive))
    if "Reciprocal" in lacking:
        # Nothing is left that tells -0 from 0.
        arrays = [np.where(x == 0, 0, x) for x in arrays]
    assert_right(primitive, arrays, results(primitive, arrays, target)[0], 8)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_floor_quotient_is_exact_next_to_every_whole_number(dtype):
    random, bits = np.random.default_rng(0), dtypes.SIGNIFICAND_BITS[dtype]
    y = (random.normal(size=1000) * 2.0 ** random.integers(-100, 100, 1000)).astype(dtype)
    product = np.floor(2 ** random.uniform(0, bits - 1, 1000)).astype(dtype) * y
    x = np.concatenate([product, np.nextafter(product, product * 2), np.nextafter(product, product / 2)])
    x, y = x * random.choice([-1, 1], 3000).astype(dtype), np.tile(y, 3)
    want = [Fraction(a) // Fraction(b) for a, b in zip(x.tolist(), y.tolist())]
    assert results(p.FloorDiv, [x, y], SMALL)[0].tolist() == want


def test_a_negative_power_of_an_integer_is_truncated():
    x, y = np.meshgrid(np.int32([-3, -1, 1, 2]), np.int32([-(2**31), -3, -2, -1]))
    want = [0, 1, 1, 0, 0, -1, 1, 0, 0, 1, 1, 0, 0, -1, 1, 0]
    assert results(p.Pow, [x.ravel(), y.ravel()], SMALL)[0].tolist() == want


@pytest.mark.parametrize("target", [SMALL, CHIPS["half"]], ids=["small", "half"])
@pytest.mark.parametrize("primitive", DIVISIONS, ids=lambda each: each.name)
def test_integers_are_divided_exactly_where_the_target_cannot_divide_them(primitive, target):
    x, y = operands("int32", 2)
    # A dividend next to a multiple of the divisor is where an estimate would be out by one.
    y = np.concatenate([y, *[x[-2000:] // 2**shift for shift in (1, 8, 16, 24)]])
    multiples = np.resize(x, len(y)) // np.where(abs(y) < 2, 2, y) * y
    x = np.concatenate([np.resize(x, len(y)), multiples, multiples - 1, multiples + 1])
    arrays = [x, np.tile(y, 4)]
    assert_right(primitive, arrays, results(primitive, arrays, target)[0], 0)
    forms = [(None, divisor) for divisor in (1, 2, 3, -7, 1000, 2**30, 2**31 - 1, -(2**31))]
    assert_right_with_constants(primitive, primitive, forms, "int32", target, 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(
    ("primitive", "number", "bound"), [(p.Mod, 0.1, 0), (p.Mod, 1e-6, 0), (p.Pow, 0.3, 4)]
)
def test_a_constant_is_rounded_as_a_kernel_would_have_it(primitive, number, bound, dtype):
    (x,) = operands(dtype, 1)
    (got,) = results(lambda x: primitive(x.source, number), [x], SMALL)
    assert_right(primitive, [x, np.full_like(x, number)], got, bound)


def test_akg_takes_the_series_only_where_the_operand_is_a_fraction():
    def both(x):
        return p.Log1p(p.Exp(-abs(x))), p.Log1p(x), p.Log1p(p.Exp(-x))

    x = np.float32([-30, -0.5, 0, 1e-6, 3, 80, np.inf, np.nan])
    got = results(both, [x], AKG)
    for y, operand in zip(got, [np.exp(-abs(x)), x, np.exp(-x)]):
        assert_right(p.Log1p, [operand], y, 4)
    assert "Log" not in names(graph_of("Softplus f32[4]"))


def test_the_logarithm_of_one_plus_a_fraction():
    x = np.concatenate([np.linspace(0, 1, 20001), np.logspace(-45, 0, 2000), [np.nan]]).astype("float32")
    assert_right(p.Log1p, [x], results(polynomials.log1p, [x], EVERYTHING)[0], 1.5)
