"""What is swept: each elementwise op's formula in mpmath, with its attrs and ranges.

A formula's parameters are the op's inputs. One is swept at a time, while the others hold their defaults.
"""

import inspect
from types import SimpleNamespace
from typing import Any, Callable, Optional

from mpmath import acosh, asinh, atanh, cosh, erf, exp, floor, inf, log, mpc, sign, sinh, sqrt

from .textbook import (
    adam_step,
    binary_cross_entropy,
    clamp,
    complement,
    corrected_adam_step,
    cross_entropy,
    elu,
    gelu,
    gelu_slope,
    lamb_step,
    sigmoid,
    softplus,
    swish_slope,
    tanh,
    tanh_gelu,
    tanh_gelu_slope,
)

Range = tuple[float, float]
UNIT, BELOW_ONE, POSITIVE = (0, 1), (0, 1 - 2**-24), (0, inf)
# Where float32 holds the square, with room for a factor.
SQUARABLE = (-1e18, 1e18)


class Formula:
    """`ranges` limits inputs by name. `pack` makes the op's inputs of the parameters, where they differ.

    `backward` is false where the gradient is not swept.
    """

    def __init__(
        self,
        op: str,
        function: Callable[..., Any],
        ranges: Optional[dict[str, Range]] = None,
        pack: Optional[Callable[..., Any]] = None,
        backward: bool = True,
        **attrs: Any,
    ) -> None:
        self.op, self.function, self.ranges, self.pack, self.attrs = op, function, ranges or {}, pack, attrs
        self.backward = backward and not pack
        self.held = {name: each.default for name, each in inspect.signature(function).parameters.items()}

    def __str__(self) -> str:
        return " ".join([self.op, *(f"{name}={value}" for name, value in self.attrs.items())])


def optimizer(op, inputs, step):
    """`step` reads its inputs by name. A rest that is no input is 1 - beta, and a decay 0."""
    names = inputs.split()

    def function(*values):
        s = SimpleNamespace(**{"lr": 0, "decay": 0, **dict(zip(names, values))})
        if "beta1" in names and "rest1" not in names:
            s.rest1, s.rest2 = 1 - s.beta1, 1 - s.beta2
        return step(s)

    formula = Formula(op, function, {name: STATE[name][1] for name in names}, backward=False)
    formula.held = {name: STATE[name][0] for name in names}
    return formula


def complex_pair(a, b, c, d):
    return (a, b), (c, d)


def labelled(label):
    """The losses at one label."""
    return [
        Formula(
            "SigmoidCrossEntropyWithLogits",
            lambda x=1.3, label=label: cross_entropy(x, label),
            {"label": UNIT},
        ),
        Formula(
            "SigmoidCrossEntropyWithLogitsGrad",
            lambda x=1.3, label=label, dy=0.7: dy * (sigmoid(x) - label),
            {"label": UNIT},
        ),
        Formula(
            "BCEWithLogitsLoss",
            lambda x=1.3, label=label: cross_entropy(x, label),
            {"label": UNIT},
            reduction="none",
        ),
        Formula(
            "BCEWithLogitsLoss",
            lambda x=1.3, label=label, weight=0.7, pos_weight=0.3: (
                weight * cross_entropy(x, label, pos_weight)
            ),
            {"label": UNIT, "weight": (0, 1e38), "pos_weight": (0, 1e38)},
            reduction="none",
        ),
        Formula(
            "BinaryCrossEntropy",
            lambda p=0.8, label=label: binary_cross_entropy(p, label),
            {"p": UNIT, "label": UNIT},
            reduction="none",
        ),
    ]


ACTIVATIONS = [
    Formula("GeLU", tanh_gelu),
    Formula("GeLU", gelu, approximate="none"),
    Formula("GeLUGrad", lambda dy=1, x=0.6, y=0: dy * tanh_gelu_slope(x)),
    Formula("GeLUGrad", lambda dy=1, x=0.6, y=0: dy * gelu_slope(x), approximate="none"),
    Formula("FastGeLU", lambda x: x * sigmoid(1.702 * x)),
    Formula("FastGeLUGrad", lambda dy=1, x=0.6: dy * swish_slope(1.702 * x)),
    Formula("ReLU", lambda x: max(x, 0)),
    Formula("ReluGrad", lambda dy=0.7, y=1.3: dy if y > 0 else 0),
    Formula("Sigmoid", sigmoid),
    Formula("SigmoidGrad", lambda y=0.3, dy=0.7: dy * y * (1 - y), {"y": UNIT}),
    Formula("SiLU", lambda x: x * sigmoid(x)),
    Formula("SiLUGrad", lambda dy=1, x=0.6: dy * swish_slope(x)),
    Formula("Softplus", softplus),
    Formula("SoftplusGrad", lambda dy=0.7, x=1.3: dy * sigmoid(x)),
    Formula("SoftplusExt", lambda x: x if x > 20 else softplus(x)),
    Formula("SoftplusExt", lambda x: x if 1.7 * x > 20 else softplus(1.7 * x) / 1.7, beta=1.7),
    Formula("Softsign", lambda x: x / (1 + abs(x))),
    Formula("LeakyReLUExt", lambda x: x if x >= 0 else 0.01 * x),
    Formula("LeakyReLUExt", lambda x: max(x, 0), negative_slope=0.0),
    Formula("EluExt", lambda x: elu(x, 1)),
    Formula("EluExt", lambda x: elu(x, 1.7), alpha=1.7),
    Formula("HShrink", lambda x: 0 if abs(x) <= 0.5 else x),
    Formula("HSigmoid", lambda x: clamp(x / 6 + 0.5, 0, 1)),
    Formula("HSwish", lambda x: x * clamp(x / 6 + 0.5, 0, 1)),
    Formula("TanhGrad", lambda y=0.3, dy=0.7: dy * (1 - y**2), {"y": (-1, 1)}),
    Formula("GeluExt", gelu),
    Formula("GeluGradExt", lambda dy=1, x=0.6: dy * gelu_slope(x)),
    Formula("MishExt", lambda x: x * tanh(softplus(x))),
    Formula("SeLUExt", lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772)),
    Formula("CeLU", lambda x: elu(x, 1)),
    Formula("CeLU", lambda x: 1.7 * elu(x / 1.7, 1), alpha=1.7),
    Formula("ReLU6", lambda x: clamp(x, 0, 6)),
    Formula("LogSigmoid", lambda x: -softplus(-x)),
    Formula("SoftShrink", lambda x: x - clamp(x, -0.5, 0.5)),
]
ARITHMETIC = [
    Formula("Log1p", lambda x: log(1 + x), {"x": (-1, inf)}),
    Formula("Expm1", lambda x: exp(x) - 1),
    Formula("Atanh", lambda x: atanh(x), {"x": (-1, 1)}),
    Formula("Square", lambda x: x**2),
    Formula("SquaredDifference", lambda x=1.3, y=0.7: (x - y) ** 2),
    Formula("SqrtGrad", lambda y=1.3, dy=0.7: dy / (2 * y), {"y": (1e-23, inf)}),
    Formula("RsqrtGrad", lambda y=0.9, dy=0.7: -dy * y**3 / 2, {"y": POSITIVE}),
    Formula("AddN", lambda x=1.3, y=0.7, z=0.3: x + y + z),
    Formula("FusedMulAdd", lambda x=0.9, y=0.7, z=0.3: x * y + z),
    Formula("AddExt", lambda x=1.3, y=0.7: x + 0.3 * y, alpha=0.3),
    Formula("SubExt", lambda x=1.3, y=0.7: x - 0.3 * y, alpha=0.3),
    Formula("Muls", lambda x: 1.7 * x, other=1.7),
    Formula("Addcmul", lambda x=1.3, a=0.9, b=0.7, value=0.3: x + value * a * b),
    Formula("DivMod", lambda x=1.3, y=0.7: x / y),
    Formula("DivMod", lambda x=13, y=0.7: floor(x / y), backward=False, rounding_mode="floor"),
    Formula(
        "DivMod", lambda x=13, y=0.7: sign(x / y) * floor(abs(x / y)), backward=False, rounding_mode="trunc"
    ),
    Formula("MaximumGrad", lambda x=1.3, y=0.7, dout=0.3: (dout, 0) if x >= y else (0, dout)),
    Formula("MinimumGrad", lambda x=1.3, y=0.7, dout=0.3: (dout, 0) if x <= y else (0, dout)),
    *(
        Formula(
            "GkDropout",
            lambda x=1.3, uniform=uniform: (x / 0.875, 1) if uniform <= 0.875 else (0, 0),
            keep_prob=0.875,
        )
        for uniform in (0.3, 0.9)
    ),
    *(
        Formula("DropoutGrad", lambda dy=0.7, mask=mask: dy * mask / 0.9, {"mask": UNIT}, keep_prob=0.9)
        for mask in (0, 1)
    ),
    Formula("Erf", lambda x: erf(clamp(x, -100, 100))),
    Formula("Erfc", complement),
    Formula("Tanh", tanh),
    Formula("Sinh", lambda x: sinh(x)),
    Formula("Cosh", lambda x: cosh(x)),
    Formula("AsinhExt", lambda x: asinh(x)),
    Formula("AcoshExt", lambda x: acosh(x), {"x": (1, inf)}),
    Formula(
        "ClipByNormNoDivSum",
        lambda x=1.3, bound=0.3, fallback=1, floor=0.1: max(sqrt(x) if x > bound else x, floor),
    ),
]
LOSSES = [
    *(formula for label in (0, 0.1, 1) for formula in labelled(label)),
    Formula("MSELossExt", lambda x=1.3, target=0.7: (x - target) ** 2, reduction="none"),
    Formula(
        "SmoothL1Loss",
        lambda x=1.3, target=0.7: (
            (x - target) ** 2 / 3.4 if abs(x - target) < 1.7 else abs(x - target) - 0.85
        ),
        beta=1.7,
    ),
    Formula(
        "KLDiv",
        lambda x=-1.3, target=0.7: target * (log(target) - x) if target else 0,
        {"target": UNIT},
        reduction="none",
    ),
    Formula(
        "KLDiv",
        lambda x=-1.3, target=-0.7: exp(target) * (target - x),
        {"target": (-inf, 0)},
        reduction="none",
        log_target=True,
    ),
]
HALVABLE = {"c": (2**-125, inf)}
COMPLEX = [
    Formula("CAbs", lambda a=1.3, b=0.7: abs(mpc(a, b)), pack=lambda a, b: [(a, b)]),
    Formula("CAbs", lambda c: abs(mpc(c, c / 2)), HALVABLE, lambda c: [(c, c / 2)]),
    Formula("CAdd", lambda a=1.3, b=0.7, c=0.9, d=0.3: mpc(a, b) + mpc(c, d), pack=complex_pair),
    Formula("CSub", lambda a=1.3, b=0.7, c=0.9, d=0.3: mpc(a, b) - mpc(c, d), pack=complex_pair),
    Formula("CMul", lambda a=0.8, b=0.7, c=0.9, d=0.3: mpc(a, b) * mpc(c, d), pack=complex_pair),
    *(
        formula
        for op in ("CDiv", "CRealDiv")
        for formula in (
            Formula(op, lambda a=0.3, b=1.7, c=1.9, d=0.7: mpc(a, b) / mpc(c, d), pack=complex_pair),
            Formula(op, lambda c: 1 / mpc(c, c / 2), HALVABLE, lambda c: [c**0, (c, c / 2)]),
            Formula(op, lambda c: mpc(c, 0) / mpc(c, -c), {"c": (0, 4e38)}, lambda c: [(c, c - c), (c, -c)]),
        )
    ),
]
# An optimizer's inputs: the value held, and the range swept.
STATE = {
    **{"param": (1.3, SQUARABLE), "grad": (0.6, SQUARABLE), "update": (0.6, SQUARABLE)},
    **{"m": (0.3, SQUARABLE), "v": (0.7, (0, 1e38)), "steps": (3, (1, inf))},
    **{"beta1": (0.9, BELOW_ONE), "beta2": (0.999, BELOW_ONE), "rest1": (0.1, UNIT), "rest2": (0.001, UNIT)},
    **{"power1": (0.73, BELOW_ONE), "power2": (0.97, BELOW_ONE), "momentum": (0.9, UNIT)},
    **{"lr": (0.01, UNIT), "eps": (1e-4, UNIT), "decay": (0.01, UNIT), "use_decay": (1, UNIT)},
    **{"w_norm": (1.3, (0, 1e18)), "g_norm": (0.7, (1e-18, inf))},
}
FUSED = "beta1 rest1 beta2 rest2 eps lr param m v grad"
APPLY_ONE = "grad v m param lr beta1 rest1 beta2 rest2 decay eps"
OPTIMIZERS = [
    Formula("AssignAdd", lambda variable=1.3, value=0.7: variable + value, backward=False),
    optimizer("FusedAdam", FUSED, lambda s: adam_step(s)[2]),
    optimizer("FusedAdamWeightDecay", f"{FUSED} decay", lambda s: adam_step(s)[2]),
    optimizer("AdamApplyOneWithDecay", APPLY_ONE, adam_step),
    optimizer("AdamApplyOneWithDecayAssign", APPLY_ONE, adam_step),
    optimizer("Adam", "param m v power1 power2 lr beta1 beta2 eps grad", corrected_adam_step),
    optimizer("AdamWeightDecay", "param m v lr beta1 beta2 eps decay grad", lambda s: adam_step(s)[::-1]),
    optimizer(
        "ApplyMomentum", "param m lr grad momentum", lambda s: s.param - s.lr * (s.momentum * s.m + s.grad)
    ),
    optimizer(
        "LambApplyOptimizerAssign",
        "grad v m param beta1 rest1 beta2 rest2 eps steps use_decay decay",
        lamb_step,
    ),
    optimizer(
        "LambApplyWeightAssign",
        "w_norm g_norm lr update param",
        lambda s: s.param - s.lr * (s.w_norm / s.g_norm if s.w_norm > 0 else 1) * s.update,
    ),
]
FORMULAS = [
    *ACTIVATIONS,
    *ARITHMETIC,
    *LOSSES,
    *COMPLEX,
    *OPTIMIZERS,
]
