"""Bytes to JSON values, within the limits on documents."""

from __future__ import annotations

from typing import Any, Optional, Union

import orjson

from expanders.support.errors import InvalidDocument, MalformedJson, brief
from expanders.support.files import check_size

Json = dict[str, Any]

MIB = 2**20
MAX_REQUEST_BYTES = 16 * MIB
MAX_GRAPH_BYTES = 256 * MIB
MAX_OPS = 500_000
# orjson's own limit.
MAX_NESTING = 1024

WRONG_ENCODING = "the input must be saved as UTF-8, not as UTF-16 or in a code page"
_ONE_A_LINE = "put one request on each line and use `gkernel expand --lines`"


def parse(data: Union[bytes, str], limit: int = MAX_REQUEST_BYTES) -> Any:
    check_size(len(data), limit)
    if len(data) > MAX_REQUEST_BYTES:
        # Parsing takes over ten times the size of the text, so ops are counted by the key that each has.
        ops = (data.encode(errors="replace") if isinstance(data, str) else data).count(b'"output_desc"') - 1
        if ops > MAX_OPS:
            raise InvalidDocument(f"{ops} items are past the limit of {MAX_OPS}", path="$.op_desc")
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        pass
    if data[:1] == b"\x08":
        raise InvalidDocument("the input looks like an ONNX model, which must be a file named *.onnx")
    # Going through text drops a byte order mark, and tells a wrong encoding from wrong JSON.
    try:
        text = (data.encode() if isinstance(data, str) else data).decode("utf-8-sig")
    except UnicodeError as error:
        raise InvalidDocument(f"{WRONG_ENCODING} ({error})") from None
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg:
            raise InvalidDocument(f"the input is past the nesting limit of {MAX_NESTING} levels") from None
        if advice := _advice(text, error):
            raise InvalidDocument(f"{advice} ({error})") from error
        raise MalformedJson(f"{_habit(text, error.pos)}{error}") from error


def is_graph(document: Any) -> bool:
    """Either may have keys that it does not know: a graph a `name`, and a request an empty `op_desc`."""
    if not isinstance(document, dict) or "op_desc" not in document or "expand_info" in document:
        return False
    return "name" not in document or (isinstance(document["op_desc"], list) and bool(document["op_desc"]))


def parse_request_or_graph(data: bytes) -> Any:
    """Only a graph may be larger than a request."""
    if len(data) > MAX_REQUEST_BYTES and b'"op_desc"' in data:
        document = parse(data, MAX_GRAPH_BYTES)
        if is_graph(document):
            return document
    return parse(data)


def _advice(text: str, error: orjson.JSONDecodeError) -> Optional[str]:
    if "\0" in text[:2]:
        return WRONG_ENCODING
    if "after document" in error.msg and text[error.pos : error.pos + 1] == "{":
        return f"the input holds more than one JSON document; for JSON Lines, {_ONE_A_LINE}"
    return None


def _habit(text: str, position: int) -> str:
    """What Python's json module and hand-edited files hold, and JSON does not."""
    rest = text[position : position + len("-Infinity")]
    if rest.lstrip("-").startswith(("NaN", "Infinity")):
        return "JSON has no NaN or Infinity; "
    return "JSON has no comments; " if rest.startswith(("//", "/*", "#")) else ""


def require_object(document: Any, what: str, path: str = "$") -> Json:
    if isinstance(document, dict):
        return document
    if not isinstance(document, list):
        raise InvalidDocument(f"{what} must be a JSON object, got {brief(document)}", path=path)
    advice = f"; for several, {_ONE_A_LINE}, as after `jq -c '.[]'`" if what == "a request" else ""
    raise InvalidDocument(f"{what} must be a JSON object, got an array{advice}", path=path)


def flatten(groups: Optional[list[list[Json]]]) -> list[Json]:
    """The tensors of an `input_desc` that holds them in groups."""
    return [tensor for group in groups or () for tensor in group]
