from expanders.ops import Tensor, assumes, expander, expect_shape, log_softmax, softmax
from expanders.ops.expectations import last_axis
from expanders.ops.stable import weighted


@expander("SoftmaxCrossEntropyWithLogits", returns="loss, dlogits")
@assumes(axis=last_axis, dim=last_axis, reduction="none")
def expand_softmaxcrossentropywithlogits(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """-sum(labels LogSoftmax(logits)) over the last axis, and Softmax(logits) - labels."""
    expect_shape(logits.shape, labels=labels)
    loss = -weighted(labels, log_softmax(logits, -1), summary=logits.max(-1)).sum(-1, keep_dims=False)
    return loss, softmax(logits, -1) - labels
