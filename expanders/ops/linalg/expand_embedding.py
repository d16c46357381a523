from expanders.ops import ANY, AnyTensor, Integral, Tensor, assumes, expander, expect_axes, primitives


@expander("Embedding", returns="y: weight")
@assumes(
    norm_type=ANY,
    sparse=ANY,
    scale_grad_by_freq=False,
    embedding_dim=lambda inputs, attrs: inputs[1].shape[1:],
)
def expand_embedding(indices: Integral, weight: AnyTensor) -> Tensor:
    """The rows of weight that indices name."""
    expect_axes("rows, size", weight=weight)
    return primitives.Gather(weight, indices, axis=0)
