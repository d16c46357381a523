"""The speed figures in benchmarks/README.md. Each is a ratio, its two sides taking turns.

python benchmarks/speed.py [throughput] [startup] [lines] [memory]

It exits 1 if a figure misses its bound. The times need an idle machine.
"""

import platform
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Callable

import originals
import orjson
from measuring import GKERNEL, in_turns, seconds, seconds_and_mib
from workload import OPS, requests

from expanders import expand, get_op_expander

ROOT = Path(__file__).resolve().parent.parent
# Of MindSpore 1.1.1's throughput, and of the time of `import click, orjson`.
LEAST_WITH_CACHE, LEAST_WITHOUT_CACHE, MOST_STARTUP = 7, 1.1, 1.75

missed: "list[str]" = []


def report(figure: str, bound: str, holds: bool) -> None:
    print(f"{figure}; {bound}: {'ok' if holds else 'MISSED'}")
    if not holds:
        missed.append(figure)


def seconds_for(expander: Callable[[str], object], texts: Iterable[str]) -> float:
    texts = list(texts)
    start = time.perf_counter()
    for text in texts:
        if not expander(text):
            raise SystemExit(f"no graph for {text}")
    return time.perf_counter() - start


def saved(folder: Path, how_many: int) -> Path:
    path = folder / f"{how_many}.jsonl"
    with path.open("w") as file:
        file.writelines(f"{text}\n" for text in requests(how_many))
    return path


def throughput(folder: Path) -> None:
    original = originals.load("1.1.1")
    batch = 20 * len(OPS)

    def traced(text: str) -> str:
        return expand(orjson.loads(text)).to_json()

    for label, expander, dtype, least in [
        ("get_op_expander", get_op_expander, "float32", LEAST_WITH_CACHE),
        ("get_op_expander", get_op_expander, "float16", LEAST_WITH_CACHE),
        ("without the cache", traced, "float32", LEAST_WITHOUT_CACHE),
        ("without the cache", traced, "float16", LEAST_WITHOUT_CACHE),
    ]:
        theirs, ours, ratio = in_turns(
            lambda dtype=dtype: seconds_for(original, requests(batch, (dtype,))),
            lambda dtype=dtype, expander=expander: seconds_for(expander, requests(batch, (dtype,))),
            rounds=31,
        )
        times = f"{ours / batch * 1e6:.0f} against {theirs / batch * 1e6:.0f} us a request"
        report(
            f"{label}, {dtype}: {ratio:.2f}x MindSpore 1.1.1 ({times})", f"at least {least}x", ratio >= least
        )


def startup(folder: Path) -> None:
    command = [GKERNEL, "expand", ROOT / "fixtures" / "layernorm" / "float16.json"]
    baseline = [sys.executable, "-c", "import click, orjson"]
    ours, theirs, ratio = in_turns(lambda: seconds(command), lambda: seconds(baseline), rounds=61)
    times = f"{ours * 1e3:.0f} against {theirs * 1e3:.0f} ms"
    figure = f"start-up: {ratio:.2f}x `import click, orjson` ({times}), {seconds_and_mib(command)[1]:.0f} MiB"
    report(figure, f"at most {MOST_STARTUP}x", ratio <= MOST_STARTUP)
    floor = [sys.executable, "-c", "import click, orjson, jsonschema_rs"]
    ratio = in_turns(lambda: seconds(floor), lambda: seconds(baseline), rounds=31)[2]
    print(f"  importing jsonschema_rs as well, and nothing of ours: {ratio:.2f}x")


def lines(folder: Path) -> None:
    path = saved(folder, 100_000)
    texts = path.read_text().splitlines()
    library, command, ratio = in_turns(
        lambda: seconds_for(get_op_expander, texts),
        lambda: seconds([GKERNEL, "expand", "--lines", path]),
        rounds=11,
    )
    print(f"--lines: {ratio:.2f} of the library ({command:.1f} against {library:.1f} s for 100,000)")


def memory(folder: Path) -> None:
    few, many = (
        seconds_and_mib([GKERNEL, "expand", "--lines", saved(folder, n)])[1] for n in (100_000, 1_000_000)
    )
    print(f"--lines memory: {many / few:.3f}x at 1,000,000 ({many:.1f} against {few:.1f} MiB at 100,000)")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, startup, lines, memory)}
    print(f"Python {platform.python_version()} on {platform.machine()}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
    sys.exit(bool(missed))
