from expanders.ir.tensor import without_overflow
from expanders.ops import Tensor, expander, minimum, where
from expanders.ops.stable import is_half


@expander("LambApplyWeightAssign", returns="param'")
def expand_lambapplyweightassign(
    w_norm: Tensor, g_norm: Tensor, lr: Tensor, update: Tensor, param: Tensor
) -> Tensor:
    """param - lr ratio update, where ratio is w_norm/g_norm if both are positive, else 1; writes param."""
    if is_half(param):
        # The ratio may be out of range where the step is not.
        w_norm, g_norm = (where(minimum(w_norm, g_norm) > 0, each, 1) for each in (w_norm, g_norm))
        return param.assign(
            param - without_overflow(lambda u: lr * (u / g_norm * w_norm), update, headroom=2**14)
        )
    ratio = where(minimum(w_norm, g_norm) > 0, w_norm / g_norm, 1)
    return param.assign(param - lr * ratio * update)
