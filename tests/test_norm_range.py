"""Norms whose squares leave float32's range, and infinities and NaN that decide a result."""

import numpy as np
import pytest

import expanders

from .networks.support import each_target, graph_for, run
from .support import assert_close

ROW = np.array([3.0, -4, 12, 0])
UNIT = ROW / 13
STANDARD = (ROW - ROW.mean()) / ROW.std()
ONES, ZEROS, DY = np.ones(4), np.zeros(4), np.array([1.0, 2, -1, 0.5])


@each_target
@pytest.mark.parametrize("size", [1e-37, 1e-25, 1, 1e18, 1e25, 2.8e37])
def test_l2normalize_is_right_over_the_whole_range(size, target):
    for epsilon in (0, 1e-4):
        (y,) = run(graph_for(f"L2Normalize f32[4] epsilon={epsilon}", target), ROW * size)
        assert_close(y, ROW * size / max(13 * size, epsilon**0.5), "float32")


@each_target
@pytest.mark.parametrize("size", [1e-30, 1, 1e25, 2.8e37])
@pytest.mark.parametrize("clip", [1e-35, 1e-3, 1e30])
def test_clipbynorm_is_right_over_the_whole_range(size, clip, target):
    (y,) = run(graph_for("ClipByNorm f32[4] f32[1]", target), ROW * size, clip)
    assert_close(y, UNIT * min(clip, 13 * size), "float32")


@pytest.mark.parametrize("size", [1, 1e25, 1e34])
def test_so_are_their_gradients(size):
    across = (DY - UNIT * (DY @ UNIT)) / (13 * size)
    (dx,) = run(graph_for("L2Normalize f32[4]", backward=True), ROW * size, DY)
    assert_close(dx, across, "float32")
    dx, dclip = run(graph_for("ClipByNorm f32[4] f32[1]", backward=True), ROW * size, 2, DY)
    assert_close(dx, 2 * across, "float32")
    assert_close(dclip, DY @ UNIT, "float32")


def test_the_gradient_of_l2normalize_knows_whether_epsilon_holds_a_row():
    graph = graph_for("L2Normalize f32[2,2] axis=1", backward=True)
    (dx,) = run(graph, [[41, 0], [0.003, 0.004]], np.ones(4))
    assert_close(dx, [0, 1 / 41, 100, 100], "float32")


def assert_right_or_nan(got, want, dtype="float32"):
    got, want = np.ravel(got), np.broadcast_to(np.ravel(want), np.size(got))
    assert_close(np.where(np.isnan(got.astype(float)), want, got), want, dtype)


@each_target
@pytest.mark.parametrize(
    ("dtype", "size"), [("float32", 1.4e18), ("float32", 1e25), ("bfloat16", 2.0**80), ("float64", 1e200)]
)
def test_the_other_norms_are_right_or_nan(dtype, size, target):
    t, x = {"float32": "f32", "bfloat16": "bf16", "float64": "f64"}[dtype], np.tile(ROW, 4) * size
    ones, standard, unit = np.ones(16), np.tile(STANDARD, 4), np.tile(2 * UNIT, 4)
    for text, inputs, wanted in [
        (f"RmsNorm {t}[16] {t}[16]", [x, ones], [unit]),
        (f"AddRmsNorm {t}[16] {t}[16] {t}[16]", [x, 0 * x, ones], [unit]),
        (f"LayerNorm {t}[1,16] {t}[16] {t}[16]", [x, ones, 0 * ones], [standard]),
        (f"GroupNorm {t}[1,16] num_groups=1", [x], [standard]),
        (f"BatchNorm {t}[16,1] {f'{t}[1] ' * 4} is_training=true", [x, 1, 0, 0, 1], [standard]),
        (f"BatchNormStats {t}[16,1]", [x], [ROW.mean() * size, 1 / (ROW.std() * size)]),
    ]:
        for got, want in zip(run(graph_for(text, target), *inputs), wanted):
            assert_right_or_nan(got, want, dtype)


@pytest.mark.parametrize("size", [1e10, 1e25])
def test_their_gradients_are_right_or_nan(size):
    x, std = ROW * size, ROW.std() * size
    want = (DY - DY.mean() - STANDARD * (DY * STANDARD).mean()) / std
    with np.errstate(over="ignore"):
        mean, variance = x.mean(), np.float32(x.var())
    for dx in (
        run(graph_for("LayerNorm f32[1,4] f32[4] f32[4]", backward=True), x, ONES, ZEROS, DY, 0, 0)[0],
        run(
            graph_for("LayerNormGrad f32[1,4] f32[1,4] f32[1,1] f32[1,1] f32[4]"), x, DY, variance, mean, ONES
        )[0],
    ):
        assert_right_or_nan(dx, want)
        assert size > 1e19 or not np.isnan(dx).any()
    sums = DY.sum(), DY @ (x - mean)
    text = f"BatchNormElemtGrad f32[4,1] f32[4,1] {'f32[1] ' * 6}"
    assert_close(run(graph_for(text), DY, x, mean, 1 / std, 1, *sums, 4)[0], want, "float32")
    text = "BatchNormGatherStatsWithCounts f32[4,1] f32[1,1] f32[1,1] f32[1] f32[1] f32[1]"
    assert_right_or_nan(run(graph_for(text), x, mean, 1 / std, 0, 1, 4)[1], 1 / std)


def test_the_modulus_is_infinite_if_a_part_is():
    x = np.array([np.inf, np.nan, np.nan, -np.inf, np.nan, 1, 3, 4], np.float32).view(np.complex64)
    (y,) = expanders.run(graph_for("CAbs c64[4]"), [x]).outputs
    np.testing.assert_array_equal(y, [np.inf, np.inf, np.nan, 5])


@each_target
@pytest.mark.parametrize("at", range(9))
def test_the_gradient_of_a_pool_goes_to_the_nan_that_won(at, target):
    x = np.where(np.arange(9) == at, np.nan, np.arange(9) % 4)
    (dx,) = run(graph_for("MaxPool2D f32[1,1,3,3] kernel_size=3", target, backward=True), x, 2)
    assert dx.ravel().tolist() == [2 * (each == at) for each in range(9)]
