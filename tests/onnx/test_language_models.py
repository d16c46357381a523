"""The models that onnxruntime-genai's builder writes, on a prompt, one more token, and three more."""

import onnx
import onnxruntime
import pytest

from tests.support import DATA, gkernel

from .whole_models import (
    MODELS,
    assert_right,
    expanded,
    fixing,
    folders,
    in_the_interpreter,
    samples,
)

pytestmark = pytest.mark.skipif(not MODELS.is_dir(), reason="the whole models are in ../shared")
EACH_MODEL = pytest.mark.parametrize("folder", folders("language"), ids=lambda folder: folder.name)


def assert_runs_right(folder, path, feed, wanted):
    """Unless told otherwise, onnxruntime fuses 4-bit weights into a product that rounds to 8 bits."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    results = onnxruntime.InferenceSession(str(path), options).run(list(wanted), feed)
    assert_right(dict(zip(wanted, results)), wanted, 1e-2 if "fp16" in folder.name else 2e-4)


@EACH_MODEL
@pytest.mark.parametrize("opset", [None, *[pytest.param(each, marks=pytest.mark.sweep) for each in (19, 13)]])
def test_with_free_sizes(workdir, folder, opset):
    path = expanded(folder, "out.onnx", *[f"--opset={opset}"] * bool(opset))
    assert [each.domain for each in onnx.load(path, load_external_data=False).opset_import] == [""]
    for feed, wanted in samples(folder):
        assert_runs_right(folder, path, feed, wanted)


def test_with_an_empty_cache_alone_fixed(workdir):
    folder = MODELS / "language" / "gemma2-int4"
    assert_runs_right(
        folder, expanded(folder, "out.onnx", "--dim=past_sequence_length=0"), *samples(folder)[0]
    )


@pytest.mark.sweep
def test_verify_allows_for_capped_scores():
    done = gkernel("verify", MODELS / "language" / "gemma2-int4" / "model.onnx")
    assert done.returncode == 0, done.stdout


@pytest.mark.sweep
@EACH_MODEL
def test_with_fixed_sizes(workdir, folder):
    for at, (feed, wanted) in enumerate(samples(folder)[:2]):
        assert_runs_right(folder, expanded(folder, f"{at}.onnx", *fixing(feed)), feed, wanted)


@pytest.mark.sweep
@EACH_MODEL
def test_on_the_small_onnx_target(workdir, folder):
    feed, wanted = samples(folder)[2]
    path = expanded(folder, "out.onnx", "--target", DATA / "small-onnx-target.json", *fixing(feed))
    assert_runs_right(folder, path, feed, wanted)


@pytest.mark.parametrize(("name", "sample"), [("llama-int4", 0), ("llama-int4", 1), ("qwen35moe-int4", 2)])
def test_on_a_list_of_primitives(workdir, name, sample):
    folder = MODELS / "language" / name
    feed, wanted = samples(folder)[sample]
    path = expanded(folder, "out.json", "--target", DATA / "small-target.json", *fixing(feed))
    assert_right(in_the_interpreter(path, feed), wanted)
