"""Fixtures: NAME.json, whose expansion must match NAME.expected.json."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from expanders.expansion.dispatch import Expansion, expansion_of
from expanders.expansion.options import Options
from expanders.support import files
from expanders.support.errors import ExpanderError, explain
from expanders.verify.diff import json_difference
from expanders.verify.verdicts import Change, Verdict
from expanders.wire.document import MAX_GRAPH_BYTES, Json, parse, parse_request_or_graph

# `null`, with room for a byte order mark and white space.
_LONGEST_NULL = 64


class Fixture(NamedTuple):
    request: str
    expected: str


class Mode(NamedTuple):
    options: Options
    update: bool
    pin_refusals: bool
    equivalent: bool
    refresh: bool
    max_memory: int


def find(paths: Iterable[str]) -> list[Fixture]:
    """The fixtures in these directories, and those that these files are either half of."""
    halves: dict[tuple[str, bool], str] = {}
    stems: dict[str, str] = {}
    for path in paths:
        for file in files.json_files(path) if os.path.isdir(path) else [path]:
            is_expected = files.is_expected(file)
            stem = file[: -len(files.EXPECTED_SUFFIX)] if is_expected else os.path.splitext(file)[0]
            stem = stems.setdefault(os.path.abspath(stem), stem)
            halves[stem, is_expected] = file
    return [
        Fixture(
            halves.get((stem, False), f"{stem}.json"), halves.get((stem, True), stem + files.EXPECTED_SUFFIX)
        )
        for stem in stems.values()
    ]


def pins_refusal(request: str) -> bool:
    return _holds_null(os.path.splitext(request)[0] + files.EXPECTED_SUFFIX)


def _holds_null(expected: str) -> bool:
    try:
        return os.path.isfile(expected) and parse(files.read(expected, _LONGEST_NULL)) is None
    except ExpanderError:
        return False


def check(fixture: Fixture, mode: Mode) -> Verdict:
    if not os.path.lexists(fixture.request):
        return Verdict(fixture.expected, 1, f"orphaned: there is no {fixture.request}")
    try:
        if os.path.exists(fixture.expected) and not os.path.isfile(fixture.expected):
            raise ExpanderError(f"{fixture.expected} is not a regular file")
        try:
            source = parse_request_or_graph(files.read(fixture.request, MAX_GRAPH_BYTES))
            expansion = expansion_of(source, mode.options)
        except files.FileError:
            raise
        except ExpanderError as refusal:
            return _check_refusal(fixture, refusal, mode)
        return _check_graph(fixture, source, expansion, mode)
    except Exception as error:
        return Verdict(fixture.request, 1, explain(error))


def _check_refusal(fixture: Fixture, refusal: ExpanderError, mode: Mode) -> Verdict:
    name, expected = fixture
    if _holds_null(expected):
        return Verdict(name, 0)
    if not os.path.exists(expected):
        if not mode.update:
            return Verdict(name, 1, f"{expected} is missing; --update pins the refusal: {refusal}")
    elif not mode.pin_refusals:
        # A typo or a forgotten plugin must not cost an expected graph.
        advice = f"{expected} is kept; if the refusal is meant, --update --pin-refusals replaces it"
        return Verdict(name, 1, f"refused: {refusal}", [advice] if mode.update else [])
    files.update(expected, b"null\n", in_place=True)
    return Verdict(name, 0, f"updated, pinning a refusal: {refusal}")


def _check_graph(fixture: Fixture, source: Json, expansion: Expansion, mode: Mode) -> Verdict:
    name, actual = fixture.request, expansion.graph.dump()
    existed = os.path.exists(fixture.expected)
    change = _change(fixture.expected, actual, source, expansion, mode)
    if change is None:
        return Verdict(name, 0)
    if change.equivalent and mode.refresh:
        files.update(fixture.expected, _one_op_a_line(actual), in_place=True)
        return Verdict(name, 0, f"refreshed: {change.summary}")
    if change.equivalent and mode.equivalent:
        return Verdict(name, 0, f"equivalent: {change.summary}")
    if mode.update and not (change.wrong and (mode.equivalent or mode.refresh)):
        files.update(fixture.expected, _one_op_a_line(actual), in_place=True)
        return Verdict(name, 0, f"updated: {change.summary}" if existed else "updated")
    return Verdict(name, 1, change.summary, change.details)


def _change(path: str, actual: Json, source: Json, expansion: Expansion, mode: Mode) -> Change | None:
    if not os.path.exists(path):
        return Change(f"{path} is missing; --update writes it")
    try:
        expected = parse(files.read(path, MAX_GRAPH_BYTES), MAX_GRAPH_BYTES)
        if expected is None:
            return Change("a refusal is expected, but the request has a graph")
        if json_difference(expected, actual) is None:
            return None
        # This brings NumPy, which a run without a mismatch does not wait for.
        from expanders.verify.equivalence import classify

        return classify(expected, path, expansion, source, mode.options, mode.max_memory)
    except files.FileError:
        raise
    except ExpanderError as error:
        return Change(f"{path}: {error}")


def _one_op_a_line(graph: dict[str, Any]) -> bytes:
    """Short enough to keep under version control, and a change shows as the ops that changed."""

    def member(key: str, value: Any) -> bytes:
        if isinstance(value, list) and value:
            return b'  "%s": [\n    %s\n  ]' % (key.encode(), b",\n    ".join(map(orjson.dumps, value)))
        return b'  "%s": %s' % (key.encode(), orjson.dumps(value))

    return b"{\n%s\n}\n" % b",\n".join(member(key, value) for key, value in graph.items())
