from expanders.ops import Tensor, assumes, expander
from expanders.ops.loss.logistic import cross_entropy_slope


@expander("SigmoidCrossEntropyWithLogitsGrad", returns="dx")
@assumes(reduction="none")
def expand_sigmoidcrossentropywithlogitsgrad(logits: Tensor, labels: Tensor, dy: Tensor) -> Tensor:
    """dy (sigmoid(logits) - labels)."""
    return cross_entropy_slope(logits, labels) * dy
