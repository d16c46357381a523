"""Standard input and output, and files that "-" may stand in for."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, Optional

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


def read(path: str, limit: int) -> bytes:
    return files.read_stream(sys.stdin.buffer, limit) if path == STDIO else files.read(path, limit)


@contextmanager
def writing_stdout() -> Iterator[BinaryIO]:
    """The block ends quietly once the reader has gone: `| head` has what it wanted."""
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes again at exit, and would complain of what is left in the buffer.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise files.FileError("standard output", "write", error) from None


def write_stdout(data: bytes) -> None:
    with writing_stdout() as stdout:
        stdout.write(data)


def write(path: str, data: bytes) -> None:
    if path == STDIO:
        write_stdout(data)
    else:
        files.write(path, data)


def echo(lines: Iterable[str]) -> None:
    write_stdout("".join(f"{printable(line)}\n" for line in lines).encode())


def graph_bytes(graph: CompositeGraph, pretty: bool) -> bytes:
    return f"{graph.to_json(pretty)}\n".encode()


def json_bytes(document: object, pretty: bool = True) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE | (orjson.OPT_INDENT_2 if pretty else 0))


def refuse_overwriting(output: str, *inputs: Optional[str]) -> None:
    if output != STDIO and os.path.isfile(output):
        for path in inputs:
            if path and os.path.exists(path) and os.path.samefile(path, output):
                raise click.UsageError(printable(f"The output {output} would overwrite the input {path}."))
