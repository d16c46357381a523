"""Optimiser steps."""

from typing import Any

import numpy as np

from expanders.ir.arrays import Outcome
from expanders.ops.defining import Array, between, definition, positive, zero_or_one

_BETA, _SMALL = between(0.5, 0.99), between(0.001, 0.1)
_RANGES: dict[str, Any] = {
    **dict.fromkeys(("beta1", "beta2", "beta1_power", "beta2_power", "momentum"), _BETA),
    **dict.fromkeys(("one_minus_beta1", "one_minus_beta2", "lr", "eps", "decay"), _SMALL),
    "v": positive,
}


@definition("AssignAdd")
def assign_add(variable: Array, value: Array) -> Array:
    return Outcome((variable + value,), {0: variable + value})


@definition("FusedAdam", "FusedAdamWeightDecay", **_RANGES)
def fused_adam(
    beta1: Array,
    one_minus_beta1: Array,
    beta2: Array,
    one_minus_beta2: Array,
    eps: Array,
    lr: Array,
    param: Array,
    m: Array,
    v: Array,
    grad: Array,
    decay: Array = 0,
) -> Array:
    m = beta1 * m + one_minus_beta1 * grad
    v = beta2 * v + one_minus_beta2 * grad**2
    param = param - lr * m / (np.sqrt(v) + eps) - lr * decay * param
    return Outcome((param,), {6: param, 7: m, 8: v})


@definition("AdamApplyOneWithDecay", **_RANGES)
def adam_apply_one(
    grad: Array,
    v: Array,
    m: Array,
    param: Array,
    lr: Array,
    beta1: Array,
    one_minus_beta1: Array,
    beta2: Array,
    one_minus_beta2: Array,
    decay: Array,
    eps: Array,
) -> Array:
    after = fused_adam(
        beta1, one_minus_beta1, beta2, one_minus_beta2, eps, lr, param, m, v, grad, decay
    ).writes
    return after[8], after[7], after[6]


@definition("AdamApplyOneWithDecayAssign", **_RANGES)
def adam_apply_one_assign(
    grad: Array,
    v: Array,
    m: Array,
    param: Array,
    lr: Array,
    beta1: Array,
    one_minus_beta1: Array,
    beta2: Array,
    one_minus_beta2: Array,
    decay: Array,
    eps: Array,
) -> Array:
    results = adam_apply_one(
        grad, v, m, param, lr, beta1, one_minus_beta1, beta2, one_minus_beta2, decay, eps
    )
    return Outcome(results, dict(enumerate(results, start=1)))


@definition("Adam", **_RANGES)
def adam(
    param: Array,
    m: Array,
    v: Array,
    beta1_power: Array,
    beta2_power: Array,
    lr: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
    grad: Array,
    use_nesterov: bool = False,
) -> Array:
    m = m + (1 - beta1) * (grad - m)
    v = v + (1 - beta2) * (grad**2 - v)
    u = beta1 * m + (1 - beta1) * grad if use_nesterov else m
    param = param - lr * np.sqrt(1 - beta2_power) / (1 - beta1_power) * u / (np.sqrt(v) + eps)
    return Outcome((param, m, v), {0: param, 1: m, 2: v})


@definition("AdamWeightDecay", **_RANGES)
def adam_weight_decay(
    param: Array,
    m: Array,
    v: Array,
    lr: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
    decay: Array,
    grad: Array,
) -> Array:
    v, m, param = adam_apply_one(grad, v, m, param, lr, beta1, 1 - beta1, beta2, 1 - beta2, decay, eps)
    return Outcome((param, m, v), {0: param, 1: m, 2: v})


@definition("ApplyMomentum", **_RANGES)
def apply_momentum(
    param: Array,
    accum: Array,
    lr: Array,
    grad: Array,
    momentum: Array,
    use_nesterov: bool = False,
    gradient_scale: float = 1.0,
) -> Array:
    accum = momentum * accum + gradient_scale * grad
    param = param - lr * (gradient_scale * grad + momentum * accum if use_nesterov else accum)
    return Outcome((param,), {0: param, 1: accum})


@definition(
    "LambApplyOptimizerAssign", steps=lambda x: np.floor(np.abs(x)) + 1, use_decay=zero_or_one, **_RANGES
)
def lamb_optimizer(
    grad: Array,
    v: Array,
    m: Array,
    param: Array,
    beta1: Array,
    one_minus_beta1: Array,
    beta2: Array,
    one_minus_beta2: Array,
    eps: Array,
    steps: Array,
    use_decay: Array,
    decay: Array,
) -> Array:
    m = beta1 * m + one_minus_beta1 * grad
    v = beta2 * v + one_minus_beta2 * grad**2
    update = m / (1 - beta1**steps) / (np.sqrt(v / (1 - beta2**steps)) + eps) + use_decay * decay * param
    return Outcome((update, v, m), {1: v, 2: m})


def _norm(x: Array) -> Array:
    """Mostly near 1, and now and then the 0 that switches the trust ratio off."""
    return np.where(x < -100, 0, between(0.5, 2)(x))


@definition("LambApplyWeightAssign", w_norm=_norm, g_norm=_norm, lr=_SMALL)
def lamb_weight(w_norm: Array, g_norm: Array, lr: Array, update: Array, param: Array) -> Array:
    trusted = (w_norm > 0) & (g_norm > 0)
    param = param - lr * np.where(trusted, w_norm, 1) / np.where(trusted, g_norm, 1) * update
    return Outcome((param,), {4: param})
