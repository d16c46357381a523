from expanders.ops import Tensor, expander, sigmoid


@expander("SigmoidCrossEntropyWithLogitsGrad", returns="dx")
def expand_sigmoidcrossentropywithlogitsgrad(logits: Tensor, labels: Tensor, dy: Tensor) -> Tensor:
    """dy (sigmoid(logits) - labels)."""
    return (sigmoid(logits) - labels) * dy
