from expanders.ops import AnyTensor, Integral, Tensor, expander, expect_axes, primitives


@expander("Embedding", returns="y: weight")
def expand_embedding(indices: Integral, weight: AnyTensor) -> Tensor:
    """The rows of weight that indices name."""
    expect_axes("rows, size", weight=weight)
    return primitives.Gather(weight, indices, axis=0)
