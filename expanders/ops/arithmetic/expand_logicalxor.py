from expanders.ops import Logical, Tensor, expander, primitives


@expander("LogicalXor", returns="z")
def expand_logicalxor(x: Logical, y: Logical) -> Tensor:
    """True where exactly one of x and y is."""
    return primitives.NotEqual(x, y)
