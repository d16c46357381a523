"""The memory that running a graph takes, known before anything is allocated."""

from collections.abc import Iterable
from math import prod

from expanders.ir.arrays import numpy_dtype
from expanders.ir.shapes import Shape
from expanders.support.errors import LimitExceeded

DEFAULT_LIMIT = 4 * 2**30


def size_of(shape: Shape, dtype: str) -> int:
    return prod(shape) * numpy_dtype(dtype).itemsize


def as_doubles(shapes: Iterable[Shape]) -> int:
    return 8 * sum(map(prod, shapes))


def require(needed: int, limit: int) -> None:
    if needed > limit:
        raise LimitExceeded(
            f"this needs about {readable(needed)} of memory, past the limit of {readable(limit)}; "
            "--max-memory raises it"
        )


def readable(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"
