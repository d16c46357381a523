"""The whole models in ../shared/models, and how each is run once it has been expanded."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import expanders
from tests.support import SHARED, gkernel

MODELS = SHARED / "models"


def folders(family):
    return sorted((MODELS / family).glob("*"))


def samples(folder):
    """Each sample's inputs and outputs, by name."""
    paths = sorted(folder.glob("inputs-*.npz"))
    return [(dict(np.load(path)), dict(np.load(str(path).replace("inputs-", "outputs-")))) for path in paths]


def fixing(feed):
    """The options that fix the sizes at those of these inputs."""
    return [f"--input-shape={name}={','.join(map(str, array.shape))}" for name, array in feed.items()]


def expanded(folder, output, *options):
    done = gkernel("expand", folder / "model.onnx", "-o", output, *options)
    assert done.returncode == 0, done.stderr
    if str(output).endswith(".onnx"):
        onnx.checker.check_model(str(output), full_check=True)
    return output


def in_a_session(path, feed, optimizes=True):
    """By default, in a session with default settings."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Otherwise sums of uint8 times int8 saturate on x86 processors without VNNI. It changes nothing else.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(str(path), options)
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feed)))


def in_the_interpreter(path, feed):
    from safetensors.numpy import load_file

    graph = json.loads(Path(path).read_text())
    given = {**feed, **(load_file(Path(path).with_name(graph["weights"])) if "weights" in graph else {})}
    outputs = expanders.run(graph, [given[each["tensor_name"]] for (each,) in graph["input_desc"]]).outputs
    return dict(zip((each["tensor_name"] for each in graph["output_desc"]), outputs))


def assert_right(got, wanted, bound=2e-4, mean_bound=None):
    """Within a part of each output's largest value."""
    assert got.keys() == wanted.keys()
    for name, theirs in wanted.items():
        assert (got[name].shape or (1,)) == (theirs.shape or (1,)), name
        errors = abs(got[name].astype("float64") - theirs.astype("float64"))
        largest = abs(theirs.astype("float64")).max(initial=0)
        assert errors.max(initial=0) <= bound * largest, name
        assert mean_bound is None or errors.mean() <= mean_bound * largest, name
