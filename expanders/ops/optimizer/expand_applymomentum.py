from expanders.ops import Tensor, expander, expect_shape


@expander("ApplyMomentum", returns="param'")
def expand_applymomentum(
    param: Tensor,
    accum: Tensor,
    lr: Tensor,
    grad: Tensor,
    momentum: Tensor,
    *,
    use_nesterov: bool = False,
    gradient_scale: float = 1.0,
) -> Tensor:
    """param - lr accum', where accum' = momentum accum + gradient_scale grad; writes param and accum."""
    expect_shape(param.shape, accum=accum)
    grad = gradient_scale * grad
    velocity = accum.assign(momentum * accum + grad)
    return param.assign(param - lr * (grad + momentum * velocity if use_nesterov else velocity))
