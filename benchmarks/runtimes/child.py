"""A runtime in a process of its own, where it may crash or hang, and may have a Python of its own.

A runtime is a file that defines VERSION and run(path, feed). The feed has the model's inputs, by name and in
order, and the result is a list of its outputs.
"""

import argparse
import os
import runpy
import subprocess
import sys
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Union

import numpy as np

HERE = Path(__file__).parent


class Runtime:
    def __init__(self, file: Path, python: str, seconds: float) -> None:
        self.name = file.stem.removeprefix("in_")
        self._command, self._seconds = [python, __file__, str(file)], seconds
        self._start()

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [*self._command, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
            )
        try:
            self.version = self._pipe.recv()
        except EOFError:
            sys.exit(f"{self.name} did not start; --python names the Python that has it")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()

    def run(self, path: Path, feed: dict[str, Any]) -> Union[list[Any], str]:
        """The outputs, or what went wrong."""
        try:
            self._pipe.send((str(path), feed))
            if self._pipe.poll(self._seconds):
                return self._pipe.recv()
            fault = f"no answer in {self._seconds:g} s"
        except (EOFError, ConnectionError):
            fault = "it crashed"
        self.close()
        self._start()
        return fault


def add_arguments(parser: argparse.ArgumentParser, seconds: float) -> None:
    known = {path.stem.removeprefix("in_"): path for path in sorted(HERE.glob("in_*.py"))}
    parser.add_argument(
        "runtime",
        type=lambda name: known.get(name, Path(name)),
        help=f"{', '.join(known)}, or a file like theirs",
    )
    parser.add_argument("--python", default=sys.executable, help="the Python that has the runtime")
    parser.add_argument("--seconds", type=float, default=seconds, help="how long one model may take")


def _serve(file: str, pipe: Connection) -> None:
    runtime = runpy.run_path(file)
    pipe.send(runtime["VERSION"])
    # From here on, what a runtime logs is only the errors that it also raises.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    while True:
        path, feed = pipe.recv()
        try:
            pipe.send([np.array(each) for each in runtime["run"](path, feed)])
        except Exception as error:
            pipe.send(f"refused: {' '.join(str(error).split())}")


if __name__ == "__main__":
    _serve(sys.argv[1], Connection(int(sys.argv[2])))
