"""Each op as a textbook states it, in float64 NumPy. Nothing here is shared with the expansions."""

from expanders.vm.definitions import (  # noqa: F401  (importing a module registers its definitions)
    activation,
    arithmetic,
    loss,
    normalization,
    optimizer,
    reduction,
    shape,
)
