"""Standard input and output, and files that "-" may stand in for."""

import os
import sys
from collections.abc import Iterable
from typing import Optional

import click
import orjson

from expanders import files
from expanders.log import printable
from expanders.wire.graph import Graph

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


def write_stdout(data: bytes) -> bool:
    """False once the reader has gone, which is no error: `| head` has what it wanted."""
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes again at exit, and would complain of what is left in the buffer.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return False
        raise files.FileError("standard output", "write", error) from None
    return True


def write(path: str, data: bytes) -> None:
    if path == STDIO:
        write_stdout(data)
    else:
        files.write(path, data)


def echo(lines: Iterable[str]) -> None:
    write_stdout("".join(f"{printable(line)}\n" for line in lines).encode())


def graph_bytes(graph: Graph, pretty: bool) -> bytes:
    return f"{graph.to_json(pretty)}\n".encode()


def json_bytes(document: object, pretty: bool = True) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE | (orjson.OPT_INDENT_2 if pretty else 0))


def refuse_overwriting(output: str, *inputs: Optional[str]) -> None:
    if output != STDIO and os.path.isfile(output):
        for path in inputs:
            if path and os.path.exists(path) and os.path.samefile(path, output):
                raise click.UsageError(printable(f"The output {output} would overwrite the input {path}."))
