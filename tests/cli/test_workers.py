"""The workers of `-j` end with the command, quietly, whatever they were doing."""

import signal
from pathlib import Path

import pytest

from ..commands import started
from ..support import request, save

pytestmark = pytest.mark.usefixtures("workdir")

CHECKING = """
import os, time, expanders

def stall():
    os.write(1, b"started\\n")
    for _ in range(1200):
        time.sleep(0.1)

@expanders.expander("Slow")
def slow(x):
    stall()
"""
# The pool's thread finds its workers gone before the command has told it to stop.
LATE_SHUTDOWN = f"""{CHECKING}
from concurrent.futures import ProcessPoolExecutor

def late(pool, shutdown=ProcessPoolExecutor.shutdown, **options):
    time.sleep(0.3)
    shutdown(pool, **options)

ProcessPoolExecutor.shutdown = late
"""
# The signal finds each worker in the pool's own code, sending a result back.
REPLYING = f"""{CHECKING}
from expanders.verify.verdicts import Verdict

@expanders.expander("Quick")
def quick(x):
    return x + x

Verdict.__reduce_ex__ = lambda verdict, protocol: stall()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    ("plugin", "op"),
    [(CHECKING, "Slow"), (LATE_SHUTDOWN, "Slow"), (REPLYING, "Quick")],
    ids=["checking", "late shutdown", "replying"],
)
def test_workers_end_with_the_command(plugin, op, number):
    Path("slow.py").write_text(plugin)
    for index in range(12):
        save(f"f/{index}.json", request(f"{op} f32[2]"))
    with started("check", "f", "--plugin", "slow.py", "-j", 2, stdin=None) as process:
        assert [process.stdout.readline() for _ in range(2)] == [b"started\n"] * 2
        process.send_signal(number)
        # The pipes close only once the workers have gone too.
        assert b"".join(process.communicate(timeout=60)).strip() == b""
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
