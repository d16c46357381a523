"""Runs a case of the suite on somebody's back end, or writes it out for a harness of their own."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import orjson

from expanders.expansion.options import Options
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, Outcome, rounded, widest
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.support import files
from expanders.support.errors import Declined, ExpanderError, InvalidGraph
from expanders.verify import archive
from expanders.verify.cases import Case, OpCase, PrimitiveCase
from expanders.verify.trials import Trial
from expanders.verify.verdicts import Finding, Verdict
from expanders.vm import memory
from expanders.wire.loading import load

_MOST_LINES = 5
_LOG_BYTES = 1000


class Suite(NamedTuple):
    options: Options
    seed: int
    # The back end's command and its time limit in seconds, if the cases are to be run.
    command: Sequence[str]
    timeout: float
    # Where the cases are kept, if they are.
    out_dir: str | None

    def check(self, planned: PrimitiveCase | OpCase) -> Verdict:
        try:
            case = planned.build(self.options, self.seed)
        except Declined as error:
            return Verdict(planned.name, 3, error.reason)
        graph = load(case.document)
        given = {
            "graph.json": orjson.dumps(case.document, option=orjson.OPT_APPEND_NEWLINE),
            "inputs.npz": archive.pack(graph, Outcome([x for each in case.trials for x in each.inputs], {})),
        }
        if self.out_dir:
            folder = Path(self.out_dir, planned.name.replace(" ", "-"))
            with files.writing_errors(str(folder)):
                folder.mkdir(parents=True, exist_ok=True)
            for name, data in {**given, **_answers(case, graph)}.items():
                files.update(str(folder / name), data)
        if not self.command:
            return Verdict(planned.name, 0)
        try:
            found = list(_findings(case, graph, self._run(given)))
        except ExpanderError as error:
            summary, *details = error.reason.splitlines()
            return Verdict(planned.name, 1, summary, details)
        if faults := sum(each.is_fault for each in found):
            return Verdict.of(planned.name, f"{faults} wrong result(s)", found[:_MOST_LINES])
        return Verdict.of(planned.name, "its outputs are right" if found else "", found)

    def _run(self, given: Mapping[str, bytes]) -> dict[str, Array]:
        with TemporaryDirectory(prefix="gkernel-") as folder:
            for name, data in given.items():
                Path(folder, name).write_bytes(data)
            outputs, log = Path(folder, "outputs.npz"), Path(folder, "log")
            arguments = [*self.command, *(os.path.join(folder, name) for name in given), str(outputs)]
            failure = _call(arguments, log, self.timeout)
            if failure or not outputs.is_file():
                with log.open("rb") as file:
                    file.seek(max(log.stat().st_size - _LOG_BYTES, 0))
                    last = file.read().decode(errors="replace").splitlines()[-_MOST_LINES:]
                raise InvalidGraph("\n".join([f"the command {failure or 'wrote no outputs'}", *last]))
            return archive.read(str(outputs), memory.DEFAULT_LIMIT, "the outputs")


def _call(arguments: Sequence[str], log: Path, timeout: float) -> str:
    """How the command failed; empty if it did not. Whatever it has started ends with it."""
    try:
        with log.open("wb") as file:
            child = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
    except OSError as error:
        return f"could not be started: {error.strerror}"
    try:
        status = child.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"ran past the time limit of {timeout:g} s; --timeout raises it"
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL) if hasattr(os, "killpg") else child.kill()
            child.wait()
    return f"was ended by signal {-status}" if status < 0 else f"exited with {status}" if status else ""


def _placed(case: Case, graph: Graph) -> Iterator[tuple[Trial, range, list[int]]]:
    """Each trial, with the graph's positions of its outputs and of the inputs that it writes."""
    inputs = outputs = 0
    for trial in case.trials:
        # An op's graph has the written values as further outputs, if the target cannot write.
        count = len(graph.outputs) if len(case.trials) == 1 else len(trial.wanted.outputs)
        written = [inputs + at for at in sorted(trial.wanted.writes)] if count < len(trial.results) else []
        yield trial, range(outputs, outputs + count), written
        inputs, outputs = inputs + len(trial.inputs), outputs + count


def _findings(case: Case, graph: Graph, arrays: Mapping[str, Array]) -> Iterator[Finding]:
    unchecked = []
    for trial, outputs, written in _placed(case, graph):
        got = [_result(arrays, graph.outputs[at], f"arr_{at}", f"out_{at}") for at in outputs]
        writes = {}
        for at, position in zip(written, sorted(trial.wanted.writes)):
            name = f"after_{graph.inputs[at].name}"
            if name in arrays:
                writes[position] = _result(arrays, graph.inputs[at], name)
            else:
                writes[position] = trial.wanted.writes[position]
                unchecked.append(name)
        yield from (each.finding() for each in trial.measure(Outcome(got, writes)) if not each.worst.is_right)
    if unchecked:
        yield Finding(
            f"WARNING: its writes are not checked, as the outputs have no {unchecked[0]}", False, True
        )


def _result(arrays: Mapping[str, Array], node: Node, *names: str) -> Array:
    name = next((each for each in names if each in arrays), None)
    if name is None:
        raise InvalidGraph(f"the outputs have no {names[0]}")
    array = arrays[name]
    has_dtype = array.dtype.name == node.dtype or (array.dtype.name, node.dtype) == ("float32", "bfloat16")
    if not has_dtype or shapes.stored(array.shape) != node.shape:
        found = f"{array.dtype.name}{list(array.shape)}"
        raise InvalidGraph(f"{name} must be {node.dtype}{list(node.shape)}, got {found}")
    return array.reshape(node.shape)


def _answers(case: Case, graph: Graph) -> dict[str, bytes]:
    """A value is right if it equals the expected one, both are NaN, or it is off by at most its bound."""
    expected: list[Array] = []
    bounds: list[Array] = []
    expected_writes: dict[int, Array] = {}
    bound_writes: dict[int, Array] = {}
    for trial, outputs, written in _placed(case, graph):
        nodes = [*(graph.outputs[at] for at in outputs), *(graph.inputs[at] for at in written)]
        wants, allowed = zip(*(_answer(trial, position, node) for position, node in enumerate(nodes)))
        expected += wants[: len(outputs)]
        bounds += allowed[: len(outputs)]
        expected_writes.update(zip(written, wants[len(outputs) :]))
        bound_writes.update(zip(written, allowed[len(outputs) :]))
    return {
        "expected.npz": archive.pack(graph, Outcome(expected, expected_writes)),
        "bounds.npz": archive.pack(graph, Outcome(bounds, bound_writes)),
    }


def _answer(trial: Trial, position: int, node: Node) -> tuple[Array, Array]:
    want = trial.results[position].want
    if want is None:
        return np.zeros(node.shape), np.full(node.shape, np.inf)
    bound = np.broadcast_to(trial.bound(position), want.shape)
    if node.dtype not in dtypes.FLOATS:
        return want if node.dtype in dtypes.COMPLEXES else rounded(want, node.dtype), bound
    # A value past the dtype's range must be infinite. One at its very edge may or may not be.
    with np.errstate(all="ignore"):
        least, most = (np.isinf(widest(rounded(np.abs(want) + each, node.dtype))) for each in (-bound, bound))
    is_past = least & (np.abs(want) > bound)
    want = np.where(is_past, np.copysign(np.inf, want), want)
    return want, np.where(is_past, 0, np.where(most, np.inf, bound))
