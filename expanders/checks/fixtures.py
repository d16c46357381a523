"""Fixtures: NAME.json, whose expansion must match NAME.expected.json."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from expanders.checks.comparison import functional_difference, json_difference, text_difference
from expanders.checks.verdict import Verdict
from expanders.expansion.dispatch import Expansion, expansion_of
from expanders.support import files
from expanders.support.errors import Declined, ExpanderError, explain
from expanders.wire.document import MAX_GRAPH_BYTES, MAX_REQUEST_BYTES, parse
from expanders.wire.loading import load

# `null`, with room for a byte order mark and white space.
_LONGEST_NULL = 64


class Fixture(NamedTuple):
    request: str
    expected: str


class Mode(NamedTuple):
    update: bool
    equivalent: bool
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
    try:
        return parse(files.read(os.path.splitext(request)[0] + files.EXPECTED_SUFFIX, _LONGEST_NULL)) is None
    except ExpanderError:
        return False


def check(fixture: Fixture, mode: Mode) -> Verdict:
    name = fixture.request
    if not os.path.lexists(name):
        return Verdict(fixture.expected, 1, f"orphaned: there is no {name}")
    try:
        outcome = _expand(name)
        exists = os.path.exists(fixture.expected)
        if exists:
            verdict = _compare(fixture, outcome, mode)
        else:
            verdict = Verdict(name, 1, f"{fixture.expected} is missing; --update writes it")
        if verdict.status == 0 or not mode.update:
            return verdict
        if isinstance(outcome, Expansion):
            files.update(fixture.expected, _one_op_a_line(outcome.graph.dump()))
            return Verdict(name, 0, "updated")
        # A typo in a request must not cost its expected graph.
        if exists and not isinstance(outcome, Declined):
            return verdict._replace(
                details=[f"to pin this refusal, delete {fixture.expected} and update again"]
            )
        files.update(fixture.expected, b"null\n")
        return Verdict(name, 0, f"updated, pinning a refusal: {outcome}")
    except Exception as error:
        return Verdict(name, 1, explain(error))


def _expand(path: str) -> Expansion | ExpanderError:
    try:
        return expansion_of(parse(files.read(path, MAX_REQUEST_BYTES)), source=path)
    except files.FileError:
        raise
    except ExpanderError as refusal:
        return refusal


def _compare(fixture: Fixture, outcome: Expansion | ExpanderError, mode: Mode) -> Verdict:
    name = fixture.request
    try:
        expected = parse(files.read(fixture.expected, MAX_GRAPH_BYTES), MAX_GRAPH_BYTES)
        if not isinstance(outcome, Expansion):
            return Verdict(name, 0) if expected is None else Verdict(name, 1, f"refused: {outcome}")
        if expected is None:
            return Verdict(name, 1, "a refusal is expected, but the request has a graph")
        actual = outcome.graph.dump()
        difference = json_difference(expected, actual)
        if difference is None:
            return Verdict(name, 0)
        old, new = load(expected), load(actual)
        if mode.equivalent:
            difference = functional_difference(old, new, outcome.call, 0, mode.max_memory)
            if difference is None:
                return Verdict(name, 0, "equivalent")
    except ExpanderError as error:
        return Verdict(name, 1, f"{fixture.expected}: {error}")
    summary = f"the expected and the actual graph differ: {difference}"
    return Verdict(name, 1, summary, text_difference(old, new, fixture.expected, "actual"))


def _one_op_a_line(graph: dict[str, Any]) -> bytes:
    """Short enough to keep under version control, and a change shows as the ops that changed."""

    def member(key: str, value: Any) -> bytes:
        if isinstance(value, list) and value:
            return b'  "%s": [\n    %s\n  ]' % (key.encode(), b",\n    ".join(map(orjson.dumps, value)))
        return b'  "%s": %s' % (key.encode(), orjson.dumps(value))

    return b"{\n%s\n}\n" % b",\n".join(member(key, value) for key, value in graph.items())
