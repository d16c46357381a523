"""Expands whole models for a runtime, with their sizes fixed, and checks what the runtime makes of each.

python -m benchmarks.runtime_models RUNTIME FOLDER... [--python PYTHON] [--target FILE] [--keep DIR]

A folder has model.onnx, and for each sample inputs-N.npz and outputs-N.npz. It exits 1 if a sample fails.
The bounds are wider for a folder in one named quantized, and for one with fp16 in its name.
"""

import argparse
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx

from benchmarks.runtimes import child
from tests.onnx.whole_models import fixing, samples
from tests.support import gkernel, messages


def bounds(folder: Path) -> tuple[float, float]:
    """For the worst error and the mean one, as parts of an output's largest value."""
    if folder.resolve().parent.name == "quantized":
        # A tie may round either way.
        return 5e-2, 5e-3
    return (1e-2, 1e-2) if "fp16" in folder.name else (2e-4, 2e-4)


def outcome(runtime: child.Runtime, path: Path, feed: dict[str, Any], wanted: dict[str, Any]) -> Any:
    """The worst error and the worst mean error over the outputs, or what went wrong."""
    graph = onnx.load(path, load_external_data=False).graph
    got = runtime.run(path, {each.name: feed[each.name] for each in graph.input if each.name in feed})
    if isinstance(got, str):
        return got
    if len(got) != len(wanted):
        return f"{len(got)} outputs for {len(wanted)}"
    errors = []
    for declared, ours in zip(graph.output, got):
        theirs = wanted[declared.name].astype("float64")
        if ours.shape != theirs.shape:
            return f"{declared.name} is {list(ours.shape)}, not {list(theirs.shape)}"
        if theirs.size:
            errors.append(abs(ours - theirs) / (abs(theirs).max() or 1))
    return np.max([each.max() for each in errors]), np.max([each.mean() for each in errors])


def check(runtime: child.Runtime, target: str, folder: Path, output: Path) -> bool:
    passed = bool(found := samples(folder))
    for at, (feed, wanted) in enumerate(found):
        path = output / f"{folder.name}-{at}.onnx"
        done = gkernel("expand", folder / "model.onnx", "-o", path, "--target", target, *fixing(feed))
        result = (
            f"not expanded: {messages(done.stderr)[0]}"
            if done.returncode
            else outcome(runtime, path, feed, wanted)
        )
        is_right = not isinstance(result, str) and all(a <= b for a, b in zip(result, bounds(folder)))
        shown = (
            result.strip()
            if isinstance(result, str)
            else f"{'right' if is_right else 'WRONG'} {result[0]:.0e}"
        )
        print(f"{folder.name:26}{at}  {shown}", flush=True)
        passed &= is_right
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    child.add_arguments(parser, seconds=300)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--target", help="by default, the one that has the runtime's name")
    parser.add_argument("--keep", type=Path, help="a folder to leave the expanded models in")
    arguments = parser.parse_args()
    runtime = child.Runtime(arguments.runtime, arguments.python, arguments.seconds)
    with closing(runtime), tempfile.TemporaryDirectory() as scratch:
        target, output = arguments.target or runtime.name, arguments.keep or Path(scratch)
        right = sum(check(runtime, target, each, output) for each in arguments.folders)
    print(f"{right} of {len(arguments.folders)} models are right in {runtime.name} {runtime.version}")
    return int(right < len(arguments.folders))


if __name__ == "__main__":
    sys.exit(main())
