"""Running the command: in this process where that gives the same result, and otherwise in a child."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import click
import pytest

from expanders.cli import app, sources
from expanders.support import log

BIN = Path(sys.executable).parent
GKERNEL = str(BIN / "gkernel")
# Where the dependencies are, for a copy of the project that borrows them.
LIBRARIES = str(Path(click.__file__).parent.parent)
# No wait for a child lasts longer.
WAIT_SECONDS = 240

# Plugins stay loaded, workers are forked, a depfile lists every import, and /dev/stdout is pytest's.
_NEEDS_CHILD = re.compile(r"--plugin|--jobs|-j|--depfile|/dev/")


def gkernel(*arguments, stdin=b"", env=None, command=None):
    """The command's result, its streams as text. `command` names a program to start in its place."""
    arguments = list(map(str, arguments))
    stdin = json.dumps(stdin) if isinstance(stdin, dict) else stdin
    stdin = stdin.encode() if isinstance(stdin, str) else stdin
    if command or env or any(map(_NEEDS_CHILD.match, arguments)):
        done = subprocess.run(
            [command or GKERNEL, *arguments],
            input=stdin,
            capture_output=True,
            env={**os.environ, **(env or {})},
            timeout=WAIT_SECONDS,
        )
    else:
        done = _in_process(arguments, stdin)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def _in_process(arguments, stdin):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in ("stdin", "stdout", "stderr"):
            stream = stack.enter_context(TemporaryFile("w+", encoding="utf-8"))
            patch.setattr(sys, name, stream)
        patch.setattr(sources, "target_files", [])
        patch.setattr(log, "plain_on_terminal", False)
        sys.stdin.buffer.write(stdin)
        sys.stdin.seek(0)
        status = app.run(arguments)
        sys.stdout.seek(0), sys.stderr.seek(0)
        return subprocess.CompletedProcess(
            arguments, status, sys.stdout.buffer.read(), sys.stderr.buffer.read()
        )


def _default_signals():
    # A script's background job ignores SIGINT, as one under nohup does SIGHUP, and its children inherit that.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def started(*arguments, command=GKERNEL, **streams):
    """A child to talk to or to signal. It does not outlive the block."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [command, *map(str, arguments)], bufsize=0, preexec_fn=_default_signals, **(pipes | streams)
    ) as process:
        try:
            yield process
            if process.stdin:
                process.stdin.close()
            process.wait(WAIT_SECONDS)
        finally:
            process.kill()


def on_terminal(*arguments, command=GKERNEL):
    """What a child prints to a standard error that is a terminal."""
    screen, terminal = pty.openpty()
    shown = b""
    with started(*arguments, command=command, stdout=subprocess.DEVNULL, stderr=terminal):
        os.close(terminal)
        # Linux ends a terminal that nobody holds with an error.
        with open(screen, "rb", buffering=0) as stream, suppress(OSError):
            while piece := stream.read(4096):
                shown += piece
    return shown.decode().replace("\r\n", "\n")
