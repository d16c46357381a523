"""Memory formats, named as they are on the wire."""

DEFAULT = "DefaultFormat"
FRACTAL_NZ = "FRACTAL_NZ"
# The rows, and the columns, of one of its blocks.
BLOCK = 16

CHANNELS_FIRST = frozenset({"NCHW", "NCDHW"})
CHANNELS_LAST = frozenset({"NHWC", "NDHWC"})

# In these, the stored axes are the logical ones. Any other format only suits elementwise work.
PLAIN = CHANNELS_FIRST | CHANNELS_LAST | {DEFAULT, "ND"}

# As MindSpore 2.x sends them.
CODES = {-1: DEFAULT, 0: "NCHW", 1: "NHWC", 14: "NCDHW", 17: "NDHWC"}

_OTHERS = (FRACTAL_NZ, "FRACTAL_Z", "FracZ", "FRACTAL_Z_3D", "NC1HWC0", "NDC1HWC0", "C1HWNCoC0", "HWCN")
_SPELLING = {name.lower(): name for name in (*PLAIN, *_OTHERS)}


def canonical(name: str) -> str:
    """The usual spelling of a format given in any letter case. An unfamiliar one stays as it is."""
    return _SPELLING.get(name.strip().lower(), name)


def is_familiar(name: str) -> bool:
    return name.strip().lower() in _SPELLING
