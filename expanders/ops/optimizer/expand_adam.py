from expanders.ops import Tensor, expander, sqrt
from expanders.ops.optimizer.adam import average, moments, step


@expander("Adam", returns="param', m', v'")
def expand_adam(
    param: Tensor,
    m: Tensor,
    v: Tensor,
    beta1_power: Tensor,
    beta2_power: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    eps: Tensor,
    grad: Tensor,
    *,
    use_nesterov: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Adam with bias correction, and Nesterov's look-ahead if asked; writes param, m and v."""
    new = moments(m, v, grad, beta1, 1 - beta1, beta2, 1 - beta2)
    heading = average(new.m, grad, beta1, 1 - beta1) if use_nesterov else new.m
    corrected_lr = lr * sqrt(1 - beta2_power) / (1 - beta1_power)
    return (
        param.assign(step(param, new._replace(m=heading), corrected_lr, eps)),
        m.assign(new.m),
        v.assign(new.v),
    )
