from expanders.ops import Numeric, NumericOrBool, Tensor, expander, expect_shape, expm1, log, sqrt
from expanders.ops.optimizer.adam import moments


@expander("LambApplyOptimizerAssign", returns="update, v', m'")
def expand_lambapplyoptimizerassign(
    grad: Tensor,
    v: Tensor,
    m: Tensor,
    param: Tensor,
    beta1: Tensor,
    one_minus_beta1: Tensor,
    beta2: Tensor,
    one_minus_beta2: Tensor,
    eps: Tensor,
    steps: Numeric,
    use_decay: NumericOrBool,
    decay: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Adam's bias-corrected direction plus use_decay decay param; writes v and m."""
    expect_shape(m.shape, param=param)
    new = moments(m, v, grad, beta1, one_minus_beta1, beta2, one_minus_beta2)
    steps = steps.floating()
    # 1 - beta^steps, which as written would cancel for a beta near 1.
    correction1, correction2 = (-expm1(steps * log(beta)) for beta in (beta1, beta2))
    if new.root is None:
        # Both corrections are moved onto scalars, which leaves one division an element in place of three.
        v_corrected, floor = new.v * (correction1 * correction1 / correction2), eps * correction1
        update = new.m / (sqrt(v_corrected) + floor)
    else:
        update = new.m / (new.root / sqrt(correction2) + eps) / correction1
    return update + use_decay.floating() * decay * param, v.assign(new.v), m.assign(new.m)
