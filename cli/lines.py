"""`--lines`: one request or graph a line in, one reply a line out."""

import codecs
import os
from collections.abc import Iterator
from io import BufferedIOBase
from select import select
from typing import BinaryIO, cast

from expanders.expansion.dispatch import reply_to, report
from expanders.expansion.options import Options
from expanders.support import log
from expanders.support.errors import InvalidDocument, status_of
from expanders.wire.document import MAX_GRAPH_BYTES, WRONG_ENCODING, parse_request_or_graph

from . import WAKE_SECONDS, streams
from .loading import about

_CHUNK_BYTES = 2**18


def expand_lines(path: str, file: BinaryIO, how: Options, statuses: "set[int]") -> None:
    """Each failure adds its exit status to `statuses`, which holds even if the reader goes away."""
    name, number = streams.source_name(path), 0
    with about(path):
        for lines in _lines_as_they_come(path):
            if number == 0 and lines[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                # Said once, not for every line.
                raise InvalidDocument(WRONG_ENCODING)
            replies = []
            for line in lines:
                number += 1
                document = None
                try:
                    document = parse_request_or_graph(line)
                    reply = reply_to(document, how)
                except Exception as error:
                    content = line.removeprefix(codecs.BOM_UTF8).strip()
                    if not content:
                        continue
                    if number == 1 and content in (b"{", b"["):
                        advice = "`jq -c` puts a request on a line"
                        log.write(log.WARNING, f"{name} looks like indented JSON; {advice}")
                    report(error, document, f"{name}:{number}", batch=True)
                    statuses.add(status_of(error))
                    reply = b"null"
                replies.append(reply)
            file.write(b"\n".join([*replies, b""]))
            file.flush()


def _lines_as_they_come(path: str) -> Iterator["list[bytes]"]:
    """The whole lines of each read, so that all are answered before the next read can block."""
    unfinished = bytearray()
    with streams.reading(path) as stream:
        while chunk := _next_chunk(stream):
            *lines, rest = chunk.split(b"\n")
            if lines:
                lines[0] = bytes(unfinished) + lines[0]
                unfinished.clear()
                yield lines
            # Of a line past the limit, enough is kept to refuse it.
            if len(unfinished) <= MAX_GRAPH_BYTES:
                unfinished += rest
    if unfinished:
        yield [bytes(unfinished)]


def _next_chunk(stream: BinaryIO) -> bytes:
    # Windows can select only sockets.
    while os.name == "posix" and not select([stream], [], [], WAKE_SECONDS)[0]:
        pass
    return cast(BufferedIOBase, stream).read1(_CHUNK_BYTES)
