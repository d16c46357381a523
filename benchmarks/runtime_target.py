"""Writes the target file of a runtime, from what it makes of ONNX's node tests and of further probes.

python -m benchmarks.runtime_target RUNTIME -o FILE [--python PYTHON] [--opset N] [--log FILE]

An op is listed with the loosest limits that leave out every form that the runtime refuses or gets wrong.
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Optional

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx

from benchmarks.runtimes import child, probes
from benchmarks.runtimes.probes import Probe
from expanders.expansion.options import Options
from expanders.expansion.targets import as_file
from expanders.ir import dtypes
from expanders.onnx import expand_model, limits, targets
from expanders.onnx.models import Model
from expanders.onnx.nodes import OnnxOp
from expanders.onnx.protos import Operator
from expanders.support.errors import Declined
from expanders.targets.limits import Facts, Limits
from expanders.targets.target import Target
from tests.onnx import node_tests

OPSETS = range(13, 25)
TOLERANCE = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 2e-2}


class Trial(NamedTuple):
    probe: Probe
    facts: Facts
    # Empty where the runtime was right.
    fault: str

    @property
    def dtypes(self) -> frozenset[str]:
        return frozenset(each.dtype for each in self.facts.tensors)


def fault_in(got: Any, wanted: list[Any]) -> str:
    if isinstance(got, str):
        return got
    if len(got) != len(wanted):
        return f"{len(got)} outputs for {len(wanted)}"
    for ours, theirs in zip(got, wanted):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
        is_right = ours == theirs
        if bound := TOLERANCE.get(theirs.dtype.name):
            ours, theirs = ours.astype("float64"), theirs.astype("float64")
            floor = min(1, abs(theirs[np.isfinite(theirs)]).max(initial=0))
            is_right = np.isclose(ours, theirs, bound, bound * floor, equal_nan=True)
        if not is_right.all():
            return f"wrong: {ours[~is_right][:4]} for {theirs[~is_right][:4]}"
    return ""


def at_opset(probe: Probe, opset: int) -> Optional[tuple[Probe, Facts]]:
    """With what limits are held against. None where the probe does not keep its nodes at this opset."""
    target = _standard(opset)
    try:
        model = expand_model(probe.model, opset=opset)
    except Declined:
        return None
    before, after = (
        [node.op_type for node in each.graph.node if node.op_type != "Constant"]
        for each in (probe.model, model)
    )
    if before != after or not after:
        return None
    graph = Model(model).typed(Options(target=target))
    *_, node = (each for each in graph.nodes if isinstance(each.primitive, OnnxOp))
    return probe._replace(model=model), limits.facts_of(node)


@cache
def _standard(opset: int) -> Target:
    return targets.resolve(opset=opset)


def tried(runtime: child.Runtime, probe: Probe) -> str:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(probe.model, file.name)
        return fault_in(runtime.run(Path(file.name), probe.feed), probe.wanted)


def trials_at(runtime: child.Runtime, given: Iterable[Probe], opset: int) -> list[Trial]:
    moved = filter(None, (at_opset(each, opset) for each in given))
    return [Trial(probe, facts, tried(runtime, probe)) for probe, facts in moved]


def best_opset(runtime: child.Runtime, tests: list[Probe]) -> int:
    """The oldest at which most tests pass. A test is run once for each version of its op."""
    passed, is_right = {}, set()
    for opset in OPSETS:
        schemas = {each.name: Operator("", each.op, opset).schema for each in tests}
        due = {
            name for name, schema in schemas.items() if schema and opset in (OPSETS[0], schema.since_version)
        }
        trials = trials_at(runtime, [each for each in tests if each.name in due], opset)
        is_right = (is_right - due) | {each.probe.name for each in trials if not each.fault}
        passed[opset] = len(is_right)
        print(f"opset {opset}: {len(is_right)} of {len(tests)} node tests pass", flush=True)
    return max(passed, key=passed.__getitem__)


def worth(trial: Trial) -> float:
    """A form counts for as much as its rarest dtype is common in models."""
    order = probes.DTYPES
    return 0.5 ** max(
        (order.index(each) if each in order else len(order) for each in trial.dtypes), default=0
    )


def restrictions(trials: list[Trial], opset: int) -> Iterator[Limits]:
    """Each limit that might be the reason why some forms fail."""
    seen = frozenset().union(*(each.dtypes for each in trials))
    # What is wrong in float32 is seldom wrong for that reason: the other dtypes only have fewer probes.
    yield from (Limits(dtypes=seen - {dtype}) for dtype in sorted(seen - {"float32"}))
    schema = Operator("", trials[0].probe.op, opset).schema
    defaults = limits.defaults_of(schema)
    for name, default in defaults.items():
        if name != "axis" and isinstance(default, (int, float, str)):
            yield Limits(only=((name, default),))
    passed = [each.facts for each in trials if not each.fault]
    yield Limits(max_rank=max([1, *[len(x.shape) for each in passed for x in each.tensors]]))
    for name, trait in suspects(trials, schema):
        faults = [bool(each.fault) for each in trials if (name, trait) in each.facts.traits]
        is_telling = trait in (*seen, "empty", "vector") or (
            trait == "negative" and name in node_tests.CONSTANT
        )
        if is_telling or sum(faults) > len(faults) / 2:
            yield Limits(never=((name, trait),))


def suspects(trials: list[Trial], schema: Any) -> list[tuple[str, str]]:
    """The traits of the probes that failed, less those that are so by chance or in nearly every model."""
    basic = {(each.name, trait) for each in schema.inputs[:1] for trait in ("given", "variable")}
    required = [name for name, each in schema.attributes.items() if each.required]
    basic |= {(name, "given") for name in (schema.outputs[0].name, *required, *limits.defaults_of(schema))}
    # MatMul alone gives a vector a meaning of its own.
    common = ["float32", *["vector"] * (schema.name != "MatMul")]
    traits = {pair for each in trials if each.fault for pair in each.facts.traits} - basic
    return sorted(
        pair
        for pair in traits
        if isinstance(pair[1], str) and pair[1] not in common and pair[0] not in ("", "equation")
    )


def entry_for(trials: list[Trial], opset: int) -> Optional[Limits]:
    """The limits that keep the most of what passed, and nothing that failed. None if there are none."""
    within = {
        each: frozenset(at for at, trial in enumerate(trials) if not each.broken_by_facts(trial.facts))
        for each in restrictions(trials, opset)
    }

    @cache
    def best(left: frozenset[int]) -> tuple[float, tuple[Limits, ...]]:
        failed = [at for at in sorted(left) if trials[at].fault]
        if len(failed) in (0, len(left)):
            return sum(worth(trials[at]) for at in left if not failed), ()
        cures = min(([each for each in within if at not in within[each]] for at in failed), key=len)
        options = [(best(left & within[each]), each) for each in cures]
        options = [(kept, (each, *others)) for (kept, others), each in options]
        return max(options, key=lambda option: (option[0], -len(option[1])), default=(0, ()))

    kept, chosen = best(frozenset(range(len(trials))))
    if not kept:
        return None
    left = frozenset(range(len(trials))).intersection(*map(within.__getitem__, chosen))
    # Where a probe that failed had two traits that none had that passed, either may be the cause.
    proven = {pair for at in left for pair in trials[at].facts.traits}
    only = dict(pair for each in chosen for pair in each.only)
    unproven = {
        (name, trait)
        for name, trait in suspects(trials, Operator("", trials[0].probe.op, opset).schema)
        if (name, trait) not in proven
        and name not in only
        and trait not in (*dtypes.ALL, *dtypes.PACKED, "negative")
    }
    never = unproven.union(*(each.never for each in chosen))
    return Limits(
        dtypes=frozenset().union(*(trials[at].dtypes for at in left)) or None,
        max_rank=next((each.max_rank for each in chosen if each.max_rank), None),
        only=tuple(sorted(only.items())),
        never=tuple(sorted(pair for pair in never if pair[1] == "given" or (pair[0], "given") not in never)),
    )


def target_file(runtime: child.Runtime, trials: list[Trial], opset: int) -> str:
    by_op = defaultdict(list)
    for trial in trials:
        by_op[trial.probe.op].append(trial)
    entries = {op: entry for op, found in by_op.items() if (entry := entry_for(found, opset))}
    ops = as_file(Target(runtime.name, entries, opset=opset, entries=entries))["ops"]
    header = {"runtime": runtime.name, "version": runtime.version, "onnx": onnx.__version__, "opset": opset}
    right = sum(not each.fault for each in trials)
    print(f"{len(ops)} of {len(by_op)} ops; {right} of {len(trials)} probes pass")
    lines = ",\n".join(f"  {json.dumps(each)}" for each in ops)
    return f'{json.dumps(header)[:-1]}, "ops": [\n{lines}\n]}}\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    child.add_arguments(parser, seconds=20)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument(
        "--opset", type=int, help="by default, that from 13 to 24 at which most node tests pass"
    )
    parser.add_argument("--log", type=Path, help="a file for the probes that fail, each with its fault")
    arguments = parser.parse_args()
    with closing(child.Runtime(arguments.runtime, arguments.python, arguments.seconds)) as runtime:
        tests = probes.of_node_tests()
        opset = arguments.opset or best_opset(runtime, tests)
        trials = trials_at(runtime, [*tests, *probes.beyond(tests)], opset)
    if arguments.log:
        lines = sorted(f"{each.probe.op}: {each.probe.name}: {each.fault}\n" for each in trials if each.fault)
        arguments.log.write_text("".join(lines))
    arguments.output.write_text(target_file(runtime, trials, opset))


if __name__ == "__main__":
    main()
