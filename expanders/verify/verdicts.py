"""What a check finds, as plain data: it crosses between processes, and a reporter renders it."""

from collections.abc import Sequence
from typing import NamedTuple


class Verdict(NamedTuple):
    name: str
    # As the command would exit for this one alone.
    status: int
    summary: str = ""
    details: Sequence[str] = ()
