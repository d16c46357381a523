"""The commands that the README and the manual show."""

import os
import re
import shutil

import numpy as np
import pytest

from ..support import BIN, ROOT, gkernel

MANUAL = (ROOT / "docs" / "commands.md").read_text()


@pytest.mark.parametrize(
    ("page", "fewest"), [("README.md", 7), ("docs/commands.md", 21), ("docs/back-end.md", 6)]
)
def test_every_example_runs(workdir, page, fewest):
    shutil.copytree(ROOT / "examples", "examples")
    for folder in ("kernels", "fixtures"):
        shutil.copytree(ROOT / "examples" / "kernels", folder)
    (workdir / "requests.jsonl").write_text(gkernel("request", "Square", "f32[2]").stdout)
    np.savez("in.npz", np.ones((32, 768)), np.ones(768), np.ones(768))
    examples = re.findall(r"^    ((?:gkernel|cp) .*)", (ROOT / page).read_text(), re.MULTILINE)
    assert len(examples) >= fewest
    for example in examples:
        # Models have tests of their own, which need the extra.
        if ".onnx" not in example and (".svg" not in example or shutil.which("dot")):
            done = gkernel(
                "-c", example, command="sh", env={"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
            )
            besides_progress = re.sub(r"\d+/\d+ done\n", "", done.stderr)
            assert (done.returncode, besides_progress) == (0, ""), example


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!https:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            linked = page.parent / name if name else page
            assert linked.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"


def test_every_command_is_listed():
    commands = re.findall(r"^  (\w+)  ", gkernel("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    assert "expand" in commands
    assert [name for name in commands if f"[`{name}`]" not in MANUAL] == []
