"""Standard input and output, and files that "-" may stand in for."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, Optional, cast

import click
import orjson

from expanders.support import files
from expanders.support.log import printable
from expanders.wire.graph import CompositeGraph

STDIO = "-"


def source_name(path: str) -> str:
    return "<stdin>" if path == STDIO else path


def path_or_stdin(path: Optional[str]) -> str:
    """With no file named, a terminal on stdin means that the user wants the usage, not to type JSON."""
    if path is None and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Name a file, or pipe one to standard input.")
    return path or STDIO


@contextmanager
def reading(path: str) -> Iterator[BinaryIO]:
    try:
        _protect(path)
        if path != STDIO:
            with open(path, "rb") as file:
                yield file
        elif sys.stdin is None:
            raise OSError("it is closed")
        else:
            yield io.BufferedReader(files.Blocking(sys.stdin.fileno()))
    except OSError as error:
        raise files.FileError("standard input" if path == STDIO else path, "read", error) from None


def read(path: str, limit: int) -> bytes:
    if path != STDIO:
        return files.read(path, limit)
    with reading(path) as stdin:
        return files.read_stream(stdin, limit)


@contextmanager
def writing_stdout() -> Iterator[BinaryIO]:
    """The block ends quietly once the reader has gone: `| head` has what it wanted."""
    if sys.stdout is None:
        raise files.FileError("standard output", "write", OSError("it is closed"))
    try:
        # A plugin may have printed something.
        sys.stdout.flush()
        yield cast(BinaryIO, files.Blocking(sys.stdout.fileno()))
    except BrokenPipeError:
        pass
    except OSError as error:
        raise files.FileError("standard output", "write", error) from None


def writing(path: str) -> AbstractContextManager[BinaryIO]:
    return writing_stdout() if path == STDIO else files.replacing(path)


def write(path: str, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


def write_stdout(data: bytes) -> None:
    write(STDIO, data)


def echo(lines: Iterable[str]) -> None:
    write_stdout("".join(f"{printable(line)}\n" for line in lines).encode())


def graph_bytes(graph: CompositeGraph, pretty: bool) -> bytes:
    return f"{graph.to_json(pretty)}\n".encode()


def json_bytes(document: object, pretty: bool = True) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE | (orjson.OPT_INDENT_2 if pretty else 0))


def refuse_overwriting(output: str, *inputs: Optional[str], depfile: Optional[str] = None) -> None:
    if depfile is not None and output == STDIO:
        raise click.UsageError("--depfile needs -o, which names the file that its rule is for.")
    refuse_overwriting_any([output], inputs, depfile)


def refuse_overwriting_any(
    outputs: Iterable[str], inputs: Iterable[Optional[str]], depfile: Optional[str] = None
) -> None:
    """Writing refuses the same, but only once the work is done, and perhaps after another output."""
    if depfile is not None:
        outputs = list(outputs)
        if os.path.realpath(depfile) in map(os.path.realpath, outputs):
            raise click.UsageError(f"--depfile {depfile} would overwrite the output.")
        outputs.append(depfile)
    for path in filter(None, inputs):
        _protect(path)
    for path in outputs:
        if path != STDIO:
            files.check_output(path)
        elif sys.stdout is not None:
            files.check_output(sys.stdout.fileno(), "<stdout>")


def _protect(path: str) -> None:
    """For "-", the shell may have opened a file."""
    if path != STDIO:
        files.protect(path)
    elif sys.stdin is not None:
        files.protect(sys.stdin.fileno(), source_name(path))
