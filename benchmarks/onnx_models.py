"""Expands real models, and measures each against its original in onnxruntime: values, time and memory.

python benchmarks/onnx_models.py DIR [NAME ...] [--rounds N] [--one-thread] [--tract]

DIR is what make_onnx_models.py wrote. Times need an idle machine; on a busy one, --one-thread compares CPU
time. Memory is the peak resident size of a process that opens a session and runs the first input. --tract
checks the float models' values there too, and needs `pip install tract`. It exits 1 if a bound is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Callable, NamedTuple

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime
from measuring import GKERNEL, in_turns, seconds_and_mib

MAX_ERROR = 2e-4
RUN_ONCE = """
import sys, numpy, onnxruntime
onnxruntime.set_default_logger_severity(3)
onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2])))
"""

Feed = dict[str, Any]
Feeds = Iterator[tuple[str, Feed]]
Session = onnxruntime.InferenceSession
random = np.random.default_rng(0)


def session(source: "Path | bytes", one_thread: bool, optimizes: bool = True) -> Session:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, int(one_thread)
    # Two sessions take turns, and the idle one's threads must not spin on the cores that the other needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return Session(source, options)


def with_float_activations(path: Path) -> bytes:
    """At accuracy_level 4 onnxruntime rounds the activations to 8 bits, which would hide our errors."""
    model = onnx.load(path)
    for attr in (attr for node in model.graph.node for attr in node.attribute):
        if attr.name == "accuracy_level":
            attr.i = 1
    return model.SerializeToString()


def right_padded(batch: int, length: int) -> Any:
    """A mask whose first row is full, and whose others are shorter and shorter."""
    lengths = np.maximum(length - np.arange(batch) * (length // batch), 1)
    return (np.arange(length) < lengths[:, None]).astype(np.int64)


def encoder_feeds(original: Session) -> Feeds:
    for batch, length in ((1, 128), (1, 16), (3, 37), (8, 128)):
        ids = random.integers(1000, 30000, (batch, length))
        feed = {"input_ids": ids, "attention_mask": right_padded(batch, length), "token_type_ids": ids % 2}
        yield f"{batch} x {length}", feed


def speech_feeds(original: Session) -> Feeds:
    (sound,) = original.get_inputs()
    yield "4 s of sound", {sound.name: random.standard_normal(sound.shape, np.float32)}


def decoder_feeds(original: Session, with_prompts: bool) -> Feeds:
    """A prompt with an empty cache, then one more token with the cache that the original made of it."""
    names = [each.name for each in original.get_inputs()[2:]]
    presents = [name.replace("past_key_values", "present") for name in names]
    for batch, length in ((1, 16), (1, 128), (1, 512), (3, 24)):
        empty = dict.fromkeys(names, np.zeros((batch, 3, 0, 64), np.float32))
        ids, mask = random.integers(49152, size=(batch, length + 1)), right_padded(batch, length)
        prompt = {"input_ids": ids[:, :-1], "attention_mask": mask, **empty}
        if with_prompts and length < 512:
            yield f"{batch} x {length}", prompt
        step = {"input_ids": ids[:, -1:], "attention_mask": np.hstack([mask, mask[:, :1]])}
        yield f"{batch} x 1 after {length}", {**step, **dict(zip(names, original.run(presents, prompt)))}


class Case(NamedTuple):
    path: str
    options: tuple[str, ...]
    feeds: Callable[[Session], Feeds]
    # Against the original.
    max_time: float
    max_memory: float = inf
    # Of `gkernel expand` itself.
    max_seconds: float = inf
    max_mib: float = inf


CORE = ("--target", "onnx-core")
CASES = {
    "smollm2-int4": Case(
        "smollm2-int4/model.onnx", (), partial(decoder_feeds, with_prompts=False), 1.35, 1.7, 5, 200
    ),
    "smollm2-fp32": Case(
        "smollm2-fp32/model.onnx", (), partial(decoder_feeds, with_prompts=True), 1.2, inf, 5, 200
    ),
    "minilm-bert": Case("minilm-bert.onnx", (), encoder_feeds, 1.2),
    "minilm-fused": Case("minilm-fused.onnx", (), encoder_feeds, 1.2),
    "minilm-bert-core": Case("minilm-bert.onnx", CORE, encoder_feeds, 1.35),
    "minilm-fused-core": Case("minilm-fused.onnx", CORE, encoder_feeds, 1.35),
    "wav2vec2-without-gelu": Case("wav2vec2.onnx", ("--without", "Gelu"), speech_feeds, 1.35),
}


def error(got: list[Any], wanted: list[Any]) -> float:
    """The worst over the outputs, each as a part of its largest value. NaN if a shape differs."""
    if [each.shape for each in got] != [each.shape for each in wanted]:
        return float("nan")
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in zip(got, wanted)]))


def seconds_to_run(model: Session, feed: Feed, clock: Callable[[], float]) -> float:
    start = clock()
    model.run(None, feed)
    return clock() - start


def in_tract(path: Path, names: list[str]) -> Callable[[Feed], list[Any]]:
    import tract

    runnable = tract.onnx().load(path).into_model().into_runnable()
    return lambda feed: [each.to_numpy() for each in runnable.run([feed[name] for name in names])]


def check(name: str, case: Case, folder: Path, arguments: argparse.Namespace) -> bool:
    result = folder / "portable.onnx"
    path, opened = arguments.folder / case.path, partial(session, one_thread=arguments.one_thread)
    elapsed, mib = seconds_and_mib([GKERNEL, "expand", path, "-o", result, *case.options])
    onnx.checker.check_model(result, full_check=True)
    print(f"\n{name}: expanded in {elapsed:.1f} s and {mib:.0f} MiB; onnx.checker passes")
    passed = elapsed <= case.max_seconds and mib <= case.max_mib

    reference, judged = original, expanded = opened(path), opened(result)
    if "int4" in name:
        reference, judged = opened(with_float_activations(path)), opened(result, optimizes=False)
    runners = [partial(judged.run, None)]
    if arguments.tract and name in ("smollm2-fp32", "minilm-bert", "minilm-fused"):
        runners.append(in_tract(result, [each.name for each in original.get_inputs()]))
    feeds = list(case.feeds(original))

    np.savez(folder / "feed.npz", **feeds[0][1])
    theirs, ours = (
        seconds_and_mib([sys.executable, "-c", RUN_ONCE, each, folder / "feed.npz"])[1]
        for each in (path, result)
    )
    passed &= ours <= case.max_memory * theirs
    print(f"{'':20}{'original':>12}{'expanded':>12}{'ratio':>7}{'errors':>10}")
    print(f"{'resident memory':20}{theirs:8.0f} MiB{ours:8.0f} MiB{ours / theirs:7.2f}")
    clock = time.process_time if arguments.one_thread else time.perf_counter
    for label, feed in feeds:
        wanted = reference.run(None, feed)
        errors = [error(run(feed), wanted) for run in runners]
        timers = (partial(seconds_to_run, each, feed, clock) for each in (expanded, original))
        ours, theirs, ratio = in_turns(*timers, arguments.rounds)
        passed &= ratio <= case.max_time and all(each <= MAX_ERROR for each in errors)
        shown = "".join(f"{each:10.1e}" for each in errors)
        print(f"{label:20}{theirs * 1e3:9.1f} ms{ours * 1e3:9.1f} ms{ratio:7.2f}{shown}", flush=True)
    return passed


def main(cases: dict[str, Case], description: str) -> int:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(cases))
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--one-thread", action="store_true")
    parser.add_argument("--tract", action="store_true")
    arguments = parser.parse_args()
    missed = []
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            if not check(name, cases[name], Path(folder), arguments):
                missed.append(name)
    print(f"\nmissed a bound: {', '.join(missed)}" if missed else "\nevery model is within its bounds")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(CASES, __doc__))
