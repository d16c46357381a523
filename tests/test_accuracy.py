"""A quick pass of `make accuracy`, and proof that the sweep sees what it is meant to."""

import numpy as np
import pytest

from benchmarks.accuracy import formulas, reference
from benchmarks.accuracy.sweep import BOUNDS, DTYPES, TARGETS, Effort, sweep
from expanders.ops import exp, where

from .support import outputs_of

QUICK = Effort(per_binade=2, per_middle_binade=200, half_stride=31, worst=2, spread=2)
every_formula = pytest.mark.parametrize("formula", formulas.FORMULAS, ids=str)


@every_formula
@pytest.mark.sweep
def test_an_op_and_its_gradient_are_within_the_bounds(formula):
    for dtype in DTYPES if len(formula.held) == 1 else DTYPES[:1]:
        for backward in (False, True):
            for target, worst in sweep(formula, dtype, TARGETS, QUICK, backward).items():
                assert worst.error <= BOUNDS[dtype, target], f"{dtype} on {target}: {worst}"


@pytest.mark.parametrize("formula", [each for each in formulas.FORMULAS if len(each.held) == 1], ids=str)
def test_nan_comes_out_as_nan(formula):
    dtypes = (
        ["c64" if isinstance(each, tuple) else "f32" for each in formula.pack(1)] if formula.pack else ["f32"]
    )
    text = " ".join([str(formula), *(f"{dtype}[1]" for dtype in dtypes)])
    assert np.isnan(outputs_of(text, *[[np.nan]] * len(dtypes))[0]).all()


@pytest.mark.parametrize(
    ("flawed", "least"),
    [
        (lambda x: 2 / (1 + exp(-2 * x)) - 1, 1e5),
        (lambda x: (1 - exp(-2 * x)) / (1 + exp(-2 * x)), np.inf),
        (lambda x: where(abs(x) > 1e30, 0, x), 1e5),
    ],
)
def test_the_sweep_finds_a_flawed_formula(monkeypatch, flawed, least):
    monkeypatch.setattr("expanders.ops.arithmetic.expand_tanh.tanh", flawed)
    found = sweep(formulas.Formula("Tanh", formulas.tanh), "float32", ["akg"], QUICK, False)
    assert found["akg"].error >= least


@pytest.mark.parametrize(
    ("got", "want", "dtype", "error"),
    [
        (1 + 2**-22, 1, "float32", 2),
        (1, 1 - 2**-24, "float32", 1),
        (1 + 2**-7, 1, "bfloat16", 1),
        (0, 2**-22, "float16", 4),
        (np.inf, 65504, "float16", 1),
        (np.inf, 1e39, "float32", 0),
        (0, 1e-37, "float32", 0),
        (np.nan, 1e-37, "float32", np.inf),
    ],
)
def test_a_unit_in_the_last_place(got, want, dtype, error):
    assert reference.ulps(got, want, dtype) == error
