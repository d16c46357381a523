from expanders.ops import Numeric, Tensor, expander


@expander("AddN")
def expand_addn(*xs: Numeric) -> Tensor:
    """The sum of all inputs."""
    # In pairs, so that depth and rounding error grow with the logarithm of the count.
    while len(xs) > 1:
        unpaired = xs[-1:] if len(xs) % 2 else ()
        xs = (*(a + b for a, b in zip(xs[::2], xs[1::2])), *unpaired)
    return xs[0]
