"""The models that onnxruntime-genai's builder writes, on a prompt, one more token, and three more."""

import onnx
import pytest

from tests.support import DATA

from .whole_models import (
    MODELS,
    assert_right,
    expanded,
    fixing,
    folders,
    in_a_session,
    in_the_interpreter,
    samples,
)

pytestmark = pytest.mark.skipif(not MODELS.is_dir(), reason="the whole models are in ../shared")
EACH_MODEL = pytest.mark.parametrize("folder", folders("language"), ids=lambda folder: folder.name)


def assert_runs_right(folder, path, feed, wanted):
    """onnxruntime fuses 4-bit weights into a product that rounds its activations to 8 bits."""
    is_quantized = "int4" in folder.name
    bound = 1e-2 if "fp16" in folder.name else 2e-4
    assert_right(in_a_session(path, feed, optimizes=not is_quantized), wanted, bound)
    if is_quantized:
        got = in_a_session(path, feed)
        assert {name: each.shape for name, each in got.items()} == {
            name: each.shape for name, each in wanted.items()
        }


@EACH_MODEL
@pytest.mark.parametrize("opset", [None, *[pytest.param(each, marks=pytest.mark.sweep) for each in (19, 13)]])
def test_with_free_sizes(workdir, folder, opset):
    path = expanded(folder, "out.onnx", *[f"--opset={opset}"] * bool(opset))
    assert [each.domain for each in onnx.load(path, load_external_data=False).opset_import] == [""]
    for feed, wanted in samples(folder):
        assert_runs_right(folder, path, feed, wanted)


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
