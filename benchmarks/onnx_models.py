"""Expands four real models, and checks each result: onnx.checker, values, tract, run time, and its cost.

python benchmarks/onnx_models.py DIR [NAME ...] [--rounds N]

DIR is what make_onnx_models.py wrote. This needs both ONNX extras, `pip install tract`, and an idle
machine for the times. It exits 1 if a model misses a bound.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime
import tract
from measuring import GKERNEL, in_turns, seconds_and_mib

MODELS = {
    "minilm-bert": "minilm-bert.onnx",
    "minilm-fused": "minilm-fused.onnx",
    "smollm2-fp32": "smollm2-fp32/model.onnx",
    "smollm2-int4": "smollm2-int4/model.onnx",
}
MAX_ERROR, MAX_SLOWDOWN, MAX_SECONDS, MAX_MIB = 2e-4, 1.2, 10, 300

Feed = dict[str, Any]
random = np.random.default_rng(0)


def session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Two sessions take turns, and the idle one's threads must not spin on the cores that the other needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options)


def exact_original(path: Path, folder: Path) -> Path:
    """At accuracy_level 4 onnxruntime rounds the activations to 8 bits, which the expansion does not."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attr in node.attribute:
            if attr.name == "accuracy_level":
                attr.i = 1
    onnx.save(model, folder / "original.onnx")
    return folder / "original.onnx"


def right_padded(batch: int, length: int) -> Any:
    """A mask whose first row is full, and whose others are shorter and shorter."""
    lengths = np.maximum(length - np.arange(batch) * (length // batch), 1)
    return (np.arange(length) < lengths[:, None]).astype(np.int64)


def encoder_feeds(original: onnxruntime.InferenceSession) -> Iterator[tuple[str, Feed]]:
    for batch, length in ((1, 1), (1, 16), (1, 128), (3, 37), (8, 128)):
        ids = random.integers(1000, 30000, (batch, length))
        feed = {"input_ids": ids, "attention_mask": right_padded(batch, length), "token_type_ids": ids % 2}
        yield f"{batch} x {length}", feed


def decoder_feeds(original: onnxruntime.InferenceSession) -> Iterator[tuple[str, Feed]]:
    """A prompt with an empty cache, then steps with the cache that the original made of it."""
    names = [each.name for each in original.get_inputs()[2:]]
    presents = [name.replace("past_key_values", "present") for name in names]
    for batch, lengths in ((1, (1,)), (1, (128, 1, 16)), (3, (24, 1)), (1, (512, 1))):
        cache = dict.fromkeys(names, np.zeros((batch, 3, 0, 64), np.float32))
        mask = np.zeros((batch, 0), np.int64)
        for length in lengths:
            past = mask.shape[1]
            mask = np.hstack([mask, right_padded(batch, length)])
            feed = {
                "input_ids": random.integers(49152, size=(batch, length)),
                "attention_mask": mask,
                **cache,
            }
            yield f"{batch} x {length} after {past}", feed
            cache = dict(zip(names, original.run(presents, feed)))


def error(got: list[Any], wanted: list[Any]) -> float:
    """The worst over the outputs, each as a part of its largest value. NaN if a shape differs."""
    if [each.shape for each in got] != [each.shape for each in wanted]:
        return float("nan")
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in zip(got, wanted)]))


def seconds_to_run(model: onnxruntime.InferenceSession, feed: Feed) -> float:
    start = time.perf_counter()
    model.run(None, feed)
    return time.perf_counter() - start


def run_in_tract(runnable: Any, names: list[str], feed: Feed) -> list[Any]:
    return [each.to_numpy() for each in runnable.run([feed[name] for name in names])]


def check(name: str, path: Path, folder: Path, rounds: int) -> bool:
    result = folder / "portable.onnx"
    elapsed, mib = seconds_and_mib([GKERNEL, "expand", path, "-o", result])
    onnx.checker.check_model(result, full_check=True)
    print(f"\n{name}: expanded in {elapsed:.1f} s and {mib:.0f} MiB; onnx.checker passes")
    is_float, is_decoder = "int4" not in name, name.startswith("smollm2")
    passed = not is_decoder or (elapsed <= MAX_SECONDS and mib <= MAX_MIB)
    original, expanded = session(path if is_float else exact_original(path, folder)), session(result)
    runnable = tract.onnx().load(result).into_model().into_runnable() if is_float else None
    names = [each.name for each in original.get_inputs()]
    print(f"{'batch x length':20}{'error':>9}{'in tract':>10}{'original':>12}{'expanded':>12}{'ratio':>7}")
    for label, feed in (decoder_feeds if is_decoder else encoder_feeds)(original):
        wanted = original.run(None, feed)
        errors = [error(expanded.run(None, feed), wanted)]
        line = f"{label:20}{errors[0]:9.1e}"
        if is_float:
            errors.append(error(run_in_tract(runnable, names, feed), wanted))
            ours, theirs, ratio = in_turns(
                *(partial(seconds_to_run, each, feed) for each in (expanded, original)), rounds
            )
            line += f"{errors[1]:10.1e}{theirs * 1e3:9.1f} ms{ours * 1e3:9.1f} ms{ratio:7.2f}"
            passed &= ratio <= MAX_SLOWDOWN
        passed &= all(each <= MAX_ERROR for each in errors)
        print(line, flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    missed = []
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            if not check(name, arguments.folder / MODELS[name], Path(folder), arguments.rounds):
                missed.append(name)
    print(f"\nmissed a bound: {', '.join(missed)}" if missed else "\nevery model is within its bounds")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
