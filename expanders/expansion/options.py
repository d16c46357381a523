"""What a caller may ask of an expansion, beside the request."""

from typing import NamedTuple, Optional


class Options(NamedTuple):
    # The float type to compute in, if one is forced.
    precision: Optional[str] = None
    backward: bool = False


DEFAULTS = Options()
