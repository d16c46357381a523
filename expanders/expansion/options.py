"""What a caller may ask of an expansion, beside the request."""

from functools import lru_cache
from typing import NamedTuple, Optional

from expanders.targets.akg import AKG
from expanders.targets.target import Target


class Options(NamedTuple):
    # The float type to compute in, if one is forced.
    precision: Optional[str] = None
    backward: bool = False
    target: Target = AKG
    # For a backward graph: the outputs to take gradients of, and the inputs to give them for. None is all.
    of: "Optional[tuple[str, ...]]" = None
    wrt: "Optional[tuple[str, ...]]" = None

    def on(self, process: str) -> "Options":
        """With the target as it is for one `process`."""
        target = self.target.on(process)
        return self if target is self.target else _with_target(self, target)


@lru_cache(maxsize=16)
def _with_target(options: Options, target: Target) -> Options:
    return options._replace(target=target)


DEFAULTS = Options()
