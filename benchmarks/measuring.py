"""Timing a process, and two things side by side."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Callable

GKERNEL = str(Path(sys.executable).parent / "gkernel")

# Linux counts the parent's memory at the fork into the child's peak, so a bare interpreter does the forking.
_PEAK_OF_CHILD = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(status != 0)
"""


def seconds(command: Sequence[object]) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def seconds_and_mib(command: Sequence[object]) -> "tuple[float, float]":
    with tempfile.NamedTemporaryFile("r") as report:
        elapsed = seconds([sys.executable, "-S", "-c", _PEAK_OF_CHILD, report.name, *command])
        return elapsed, int(report.read()) / (2**20 if sys.platform == "darwin" else 2**10)


def in_turns(a: Callable[[], float], b: Callable[[], float], rounds: int) -> "tuple[float, float, float]":
    """The median of each side, and the median of a / b within a round. The sides swap places each round."""
    pairs = [(a(), b()) if turn % 2 else (b(), a())[::-1] for turn in range(rounds)]
    return median(x for x, _ in pairs), median(y for _, y in pairs), median(x / y for x, y in pairs)
