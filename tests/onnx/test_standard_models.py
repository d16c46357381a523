"""Whole networks of standard ops, at older opsets with their sizes free, and on the small targets."""

import onnx
import pytest

from tests.support import DATA

from .whole_models import assert_right, expanded, fixing, folders, in_a_session, in_the_interpreter, samples

pytestmark = [
    pytest.mark.sweep,
    pytest.mark.parametrize("folder", folders("standard"), ids=lambda path: path.name),
]


@pytest.mark.parametrize("opset", [11, 13, 19])
def test_at_another_opset(folder, opset, tmp_path):
    path = expanded(folder, tmp_path / "m.onnx", f"--opset={opset}")
    assert [(each.domain, each.version) for each in onnx.load(path).opset_import] == [("", opset)]
    for feed, wanted in samples(folder):
        assert_right(in_a_session(path, feed), wanted)


@pytest.mark.parametrize(
    ("target", "output", "run"),
    [("small-onnx-target.json", "m.onnx", in_a_session), ("small-target.json", "g.json", in_the_interpreter)],
)
def test_on_a_small_target(folder, target, output, run, tmp_path):
    feed, wanted = samples(folder)[0]
    assert_right(
        run(expanded(folder, tmp_path / output, "--target", DATA / target, *fixing(feed)), feed), wanted
    )
