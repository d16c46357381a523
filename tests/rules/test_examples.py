"""Every rule of every primitive that is not elementwise, on the examples in its declaration."""

from functools import partial
from math import prod

import numpy as np
import pytest

import expanders
from expanders import primitives as p
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.ir import dtypes
from expanders.ir.signature import match_operands
from expanders.ir.tensor import BUILT_IN

from ..composites import composite
from ..support import Applying, gkernel, request
from .sweeping import EVERYTHING, SMALL

RULES = {
    f"{primitive.name}-{at}-{rule.apply.__name__}": (primitive, rule)
    for primitive in BUILT_IN.values()
    for at, rule in enumerate(primitive.lowerings)
    if primitive.examples and not primitive.elementwise
}


def graph_of(function, arrays, target):
    tensors = [f"{dtypes.ABBREVIATION[x.dtype.name]}[{','.join(map(str, x.shape))}]" for x in arrays]
    cell = Applying(lambda unused, *operands: function(*operands))
    return expansion_of(
        request(f"Applying f32[1] {' '.join(tensors)}"), Options(target=target), cell=cell
    ).graph


def values(function, arrays, target=EVERYTHING):
    return expanders.run(graph_of(function, arrays, target).dump(), [[0], *arrays]).outputs[0]


@pytest.mark.parametrize(("primitive", "rule"), RULES.values(), ids=RULES)
def test_a_rule_gives_the_kernels_values(primitive, rule):
    """On small whole numbers, so that no order of additions rounds."""
    random = np.random.default_rng(0)
    for shapes, given in primitive.examples:
        for dtype in ("float32", "int32"):
            pairs = match_operands(primitive.name, primitive.signatures, shapes)
            arrays = [
                random.integers(-2, 3, shape).astype(
                    dtype
                    if dtype in signature.dtypes
                    else dtypes.in_order(signature.dtypes & {"float32", "int32"})[0]
                )
                for signature, shape in pairs
            ]
            attrs = primitive.declared_attrs({"dst_type": arrays[0].dtype.name if arrays else dtype, **given})
            arrays = primitive.domain(np, *arrays, **attrs) if primitive.domain else arrays

            def by_rule(*operands, attrs=attrs):
                result = rule.apply(*operands, **attrs)
                return primitive(*operands, **attrs) if result is None else result

            want = values(lambda *operands, attrs=attrs: primitive(*operands, **attrs), arrays)
            np.testing.assert_array_equal(values(by_rule, arrays), want, strict=True)


@pytest.mark.parametrize("target", [EVERYTHING, SMALL], ids=["kept", "lowered"])
def test_a_running_sum_keeps_what_is_not_finite_to_the_sums_that_hold_it(target):
    x = np.float32([[1, 2, np.inf, 4, -np.inf], [1, 2, 3, np.nan, 5]])
    want = [[1, 3, np.inf, np.inf, np.nan], [1, 3, 6, np.nan, np.nan]]
    np.testing.assert_array_equal(values(lambda x: p.CumSum(x, axis=-1), [x], target), want)
    assert values(p.CumSum, [np.int32([2**24, 1, 1, 2**31 - 1])], target).tolist() == [
        2**24,
        2**24 + 1,
        2**24 + 2,
        2**24 + 1 - 2**31,
    ]


@pytest.mark.parametrize("target", [EVERYTHING, SMALL], ids=["kept", "lowered"])
def test_ties_round_to_even_and_powers_of_2_are_exact(target):
    x = np.float32([0.5, 1.5, 2.5, -2.5, 0.49999997, -0.50000006, 8388607.5, 8388609])
    assert values(p.Round, [x], target).tolist() == [0, 2, 2, -2, 0, -1, 8388608, 8388609]
    exponents = np.arange(-149, 128).astype("float32")
    powers = np.float32([2.0**each for each in range(-149, 128)])
    assert values(p.Exp2, [exponents], target).tolist() == powers.tolist()
    assert values(p.Log2, [powers], target).tolist() == exponents.tolist()


def test_every_primitive_says_what_it_means():
    assert [name for name, each in BUILT_IN.items() if not each.meaning] == []
    assert "`end` is exclusive" in " ".join(gkernel("ops", "StridedSlice").stdout.split())


@pytest.mark.parametrize(("size", "end"), [(3, 3), (-1, 2**63 - 1)])
def test_a_short_slice_is_read_and_is_written_whole(size, end):
    line = f"y = StridedSlice x begin=[1] end=[2] strides=[1] -> f32[1,{size}]"
    short = composite(f"x:f32[2,{size}]", line, outputs="y")
    written = expanders.expand(short).dump()
    (op,) = written["op_desc"]
    assert {each["name"]: each["value"] for each in op["attr"]} == {
        "begin": [1, 0],
        "end": [2, end],
        "strides": [1, 1],
    }
    for graph in (short, written):
        assert expanders.run(graph, [[[1, 2, 3], [4, 5, 6]]]).outputs[0].tolist() == [[4, 5, 6]]


@pytest.mark.parametrize(("shape", "axis"), [((1000, 32), 0), ((3, 700, 8), 1)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_a_large_table_is_not_copied_for_each_index(shape, axis, dtype):
    random = np.random.default_rng(0)
    table, indices = (random.normal(size=shape) * 1000).astype(dtype), np.int32([[0, -1, 5], [5, 699, 1]])
    if dtype != "int32":
        table.flat[::7] = random.choice([np.inf, -np.inf, np.nan], table.flat[::7].size)
    target, gathered = SMALL.without(["Gather"]), partial(p.Gather, axis=axis)
    np.testing.assert_array_equal(values(gathered, [table, indices], target), table.take(indices, axis))
    assert max(prod(node.shape) for node in graph_of(gathered, [table, indices], target).nodes) <= table.size
