from expanders.ops import Tensor, expander, minimum, where


@expander("LambApplyWeightAssign", returns="param'")
def expand_lambapplyweightassign(
    w_norm: Tensor, g_norm: Tensor, lr: Tensor, update: Tensor, param: Tensor
) -> Tensor:
    """param - lr ratio update, where ratio is w_norm/g_norm if both are positive, else 1; writes param."""
    ratio = where(minimum(w_norm, g_norm) > 0, w_norm / g_norm, 1)
    return param.assign(param - lr * ratio * update)
