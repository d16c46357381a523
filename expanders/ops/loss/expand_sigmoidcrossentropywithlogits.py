from expanders.ops import Numeric, Tensor, assumes, expander
from expanders.ops.loss.logistic import cross_entropy


@expander("SigmoidCrossEntropyWithLogits", returns="loss: logits")
@assumes(reduction="none")
def expand_sigmoidcrossentropywithlogits(logits: Numeric, labels: Numeric) -> Tensor:
    """The binary cross entropy of sigmoid(logits), per element."""
    return cross_entropy(logits.floating(), labels.floating())
