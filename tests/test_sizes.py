"""Sizes that are names, against the same arithmetic on numbers."""

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expanders import Declined, Tensor
from expanders.ir import shapes, sizes, slices
from expanders.ir.builder import Builder
from expanders.ops import concat

batch, past, length = map(sizes.named, ("batch", "past", "length"))

formulas = st.recursive(
    st.sampled_from("abc") | st.integers(-4, 6),
    lambda inner: (
        st.tuples(st.sampled_from([operator.add, operator.sub, operator.mul, "max"]), inner, inner)
        | st.tuples(
            st.sampled_from([operator.floordiv, operator.mod]), inner, st.sampled_from([2, 3, 16, "a"])
        )
    ),
    max_leaves=6,
)


def worked_out(formula, values, maximum):
    if not isinstance(formula, tuple):
        return values.get(formula, formula)
    operation = maximum if formula[0] == "max" else formula[0]
    return operation(*(worked_out(each, values, maximum) for each in formula[1:]))


@given(formulas, st.lists(st.integers(2, 40), min_size=3, max_size=3))
def test_an_expression_has_the_value_that_the_numbers_give_and_lies_within_its_bounds(formula, numbers):
    values = dict(zip("abc", numbers))
    size = worked_out(formula, {name: sizes.placeholder(name) for name in values}, sizes.maximum)
    number = worked_out(formula, values, max)
    low, high = sizes.bounds(size)
    assert low <= sizes.evaluate(size, values.get) == number <= high


def test_sizes_are_equal_when_their_expressions_are():
    assert (past + length) * 2 == 2 * length + past + past
    assert batch * length * 8 // (4 * length) == 2 * batch
    assert (past + length - past, batch - batch, batch * 32 % 16) == (length, 0, 0)
    assert past != length
    assert str(past + length - 1) == "length + past - 1"


def test_a_question_that_names_cannot_answer_is_declined():
    assert past + length >= past
    for question in (lambda: past < length, lambda: batch > 1, lambda: range(batch), lambda: 1.5 * batch):
        with pytest.raises(Declined, match="not known"):
            question()


def test_a_requests_unknown_size_still_looks_like_minus_one():
    a, b = shapes.named((-1, -1))
    assert (a == -1, a < 0, a > 0, a == b, [a], f"{a}") == (True, True, False, True, [-1], "-1")
    assert not shapes.same((a, b), (b, a))


def test_shapes_carry_names_through_an_op():
    cache, new = Tensor((batch, 4, past, 8), "float32"), Tensor((batch, 4, length, 8), "float32")
    with Builder():
        keys = concat([cache, new], axis=2)
        assert (new @ keys.swap_axes(2, 3)).shape == (batch, 4, length, past + length)
        assert keys[:, :, past:].shape == new.shape
        assert keys.reshape((batch, -1)).shape == (batch, 32 * (past + length))
        assert shapes.same(keys[..., ::2].shape, (batch, 4, past + length, 4))


bound = st.none() | st.integers(-7, 7)


@given(bound, bound, st.sampled_from([1, 2, 3, -1, -2]), st.integers(8, 12))
def test_a_slice_of_a_named_axis_has_pythons_length_or_is_declined(start, stop, step, number):
    try:
        _, (size,) = slices.read((length,), slice(start, stop, step))
    except Declined:
        return
    assert max(sizes.evaluate(size, lambda name: number), 0) == len(range(number)[start:stop:step])


def test_broadcasting_free_sizes_is_commutative_idempotent_and_bounded():
    both = sizes.broadcast(batch, past)
    assert not any(sizes.same(both, each) for each in (batch, past))
    assert sizes.same(both, sizes.broadcast(past, batch))
    size = both
    for _ in range(100):
        size = sizes.broadcast(sizes.broadcast(length, size), both)
    assert (size.atom.operator, size.atom.arguments) == ("broadcast", (batch, length, past))
    assert shapes.broadcast((batch, 1), (3, past)) == (3, past)
    # A multiple of 8 is never 1.
    assert sizes.same(sizes.broadcast(past, 8 * batch), 8 * batch)


@pytest.mark.parametrize(
    ("a", "b", "joint"), [(1, 5, 5), (5, 1, 5), (5, 5, 5), (1, 1, 1), (0, 1, 0), (1, 0, 0)]
)
def test_a_broadcast_size_is_the_one_that_is_not_1(a, b, joint):
    size = sizes.broadcast(batch, past)
    assert sizes.bounds(size)[0] <= sizes.evaluate(size, {"batch": a, "past": b}.get) == joint


def test_only_what_an_op_demands_makes_unknown_sizes_equal():
    a, b, c = shapes.named((-1, -1, -1))
    assert sizes.agree(a, b) and sizes.is_stretched(a, sizes.broadcast(a, b)) is None
    assert sizes.unify(a, b) and sizes.is_stretched(b, sizes.broadcast(a, b)) is False
    joint = sizes.broadcast(b, c)
    assert sizes.unify(joint, a)
    assert [sizes.is_stretched(each, joint) for each in (a, b, c)] == [False, False, None]
    assert sizes.unify(batch, past) and sizes.is_stretched(batch, sizes.broadcast(batch, past)) is None
