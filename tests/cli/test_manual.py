"""The commands that docs/commands.md shows."""

import os
import re
import shutil

import numpy as np

from ..support import BIN, ROOT, gkernel

MANUAL = (ROOT / "docs" / "commands.md").read_text()


def test_every_example_runs(workdir):
    for folder in ("kernels", "fixtures"):
        shutil.copytree(ROOT / "examples" / "kernels", folder)
    (workdir / "requests.jsonl").write_text(gkernel("request", "Square", "f32[2]").stdout)
    np.savez("in.npz", np.ones((32, 768)), np.ones(768), np.ones(768))
    examples = re.findall(r"^    (gkernel .*)", MANUAL, re.MULTILINE)
    assert len(examples) > 20
    for example in examples:
        if ".svg" not in example or shutil.which("dot"):
            done = gkernel(
                "-c", example, command="sh", env={"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
            )
            assert (done.returncode, done.stderr) == (0, ""), example


def test_every_command_is_listed():
    commands = re.findall(r"^  (\w+)  ", gkernel("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    assert "expand" in commands
    assert [name for name in commands if f"[`{name}`]" not in MANUAL] == []
