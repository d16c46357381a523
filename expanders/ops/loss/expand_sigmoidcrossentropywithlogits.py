from expanders.ops import Numeric, Tensor, exp, expander, log, maximum, primitives, with_derivative


@expander("SigmoidCrossEntropyWithLogits", returns="loss: logits")
def expand_sigmoidcrossentropywithlogits(logits: Numeric, labels: Numeric) -> Tensor:
    """The binary cross entropy of sigmoid(logits), per element."""
    logits, labels = logits.floating(), labels.floating()
    # A plain logarithm, not log1p: a third fewer primitives, for an error that is absolute, not relative.
    tail = log(1 + exp(-abs(logits)))
    # At 0 the tail's slope comes out as 0, so the ramp's must be 1/2 for their sum to be sigmoid(0).
    ramp = with_derivative(logits, maximum(logits, 0), lambda x, y, dy: dy * (1 + primitives.Sign(x)) / 2)
    return ramp - logits * labels + tail
