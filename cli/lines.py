"""`expand --lines`: one request a line in, one reply a line out."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedIOBase
from typing import Any, Callable, Optional, cast

from expanders import files
from expanders.dispatch import expansion_of, report
from expanders.errors import InvalidDocument, joint_status, status_of
from expanders.wire.document import MAX_REQUEST_BYTES, WRONG_ENCODING, parse

from . import streams
from .loading import about

_CHUNK_BYTES = 2**16


def expand_lines(path: str, output: str, precision: Optional[str]) -> int:
    with about(path), ExitStack() as stack:
        requests = sys.stdin.buffer if path == streams.STDIO else stack.enter_context(open(path, "rb"))
        write: Callable[[bytes], object] = streams.write_stdout
        if output != streams.STDIO:
            write = stack.enter_context(files.replacing(output)).write
        return _serve(cast(BufferedIOBase, requests), write, streams.source_name(path), precision)


def _serve(
    requests: BufferedIOBase, write: Callable[[bytes], object], name: str, precision: Optional[str]
) -> int:
    number, statuses = 0, set()
    for lines in _lines_as_they_come(requests):
        if number == 0 and lines[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            # Said once, not for every line.
            raise InvalidDocument(WRONG_ENCODING)
        replies = []
        for line in lines:
            number += 1
            if not line.removeprefix(codecs.BOM_UTF8).strip():
                continue
            source = f"{name}:{number}"
            document: Any = None
            try:
                document = parse(line)
                replies.append(expansion_of(document, precision, source).graph.to_json())
            except Exception as error:
                report(error, document, source, batch=True)
                statuses.add(status_of(error))
                replies.append("null")
        if replies and not write("\n".join([*replies, ""]).encode()):
            break
    return joint_status(statuses)


def _lines_as_they_come(stream: BufferedIOBase) -> Iterator["list[bytes]"]:
    """The whole lines of each read, so that all are answered before the next read can block."""
    unfinished = bytearray()
    while chunk := stream.read1(_CHUNK_BYTES):
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(unfinished) + lines[0]
            unfinished.clear()
            yield lines
        # Of a line past the limit, enough is kept to refuse it.
        if len(unfinished) <= MAX_REQUEST_BYTES:
            unfinished += rest
    if unfinished:
        yield [bytes(unfinished)]
