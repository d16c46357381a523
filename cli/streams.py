"""Standard input and output, and files that "-" may stand in for."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, Optional

import click
import orjson

from expanders.support import files
from expanders.support.log import printable
from expanders.wire.graph import CompositeGraph

from . import sources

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
        if path != STDIO:
            with open(path, "rb") as file:
                yield file
        elif sys.stdin is None:
            raise OSError("it is closed")
        else:
            yield sys.stdin.buffer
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
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes again at exit, and would complain of what is left in the buffer.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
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
    """Plugins and the target file are inputs too, and so is a file that the shell has opened for "-"."""
    if depfile is not None:
        outputs = list(outputs)
        if os.path.realpath(depfile) in map(os.path.realpath, outputs):
            raise click.UsageError(f"--depfile {depfile} would overwrite the output.")
        outputs.append(depfile)
    existing = {found: path for path in outputs if (found := files.identity(1 if path == STDIO else path))}
    if not existing:
        return
    for path in filter(None, [*inputs, *sources.user_files()]):
        found = files.identity(0 if path == STDIO else path)
        if found is not None and found in existing:
            output = "<stdout>" if existing[found] == STDIO else existing[found]
            raise click.UsageError(f"The output {output} would overwrite the input {source_name(path)}.")
