"""The commands that the README and the manual show."""

import os
import re
import runpy
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from ..support import BIN, ROOT, gkernel

MANUAL = (ROOT / "docs" / "commands.md").read_text()
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/**/*.md")]


def is_for_models(example):
    return "onnx" in example or "tiny" in example


def typed(example):
    """Only a line that needs a shell gets one, since a child takes long to start."""
    command, _, output = example.partition(" > ")
    program, *arguments = shlex.split(command, comments=True)
    if program != "gkernel" or {"<", "|", "--run"}.intersection(arguments):
        return gkernel("-c", example, command="sh", env={"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"})
    done = gkernel(*arguments)
    if output:
        Path(output).write_text(done.stdout)
    return done


@pytest.mark.parametrize(
    ("page", "fewest"), [("README.md", 10), ("docs/commands.md", 30), ("docs/back-end.md", 14)]
)
def test_every_example_runs(workdir, monkeypatch, page, fewest):
    shutil.copytree(ROOT / "examples", "examples")
    for folder in ("kernels", "fixtures"):
        shutil.copytree(ROOT / "examples" / "kernels", folder)
    examples = re.findall(r"^    ((?:gkernel|cp|python) .*)", (ROOT / page).read_text(), re.MULTILINE)
    assert len(examples) >= fewest
    has_extra = all(map(find_spec, ("onnx", "onnx_ir", "safetensors")))
    # The README and the walk-through make their own files.
    if page == "docs/commands.md":
        (workdir / "requests.jsonl").write_text(gkernel("request", "Square", "f32[2]").stdout)
        np.savez("in.npz", np.ones((32, 768)), np.ones(768), np.ones(768))
        if has_extra:
            monkeypatch.setattr(sys, "argv", ["", "tiny.onnx"])
            runpy.run_path("examples/tiny_model.py", run_name="__main__")
    for example in examples:
        if (has_extra or not is_for_models(example)) and (".svg" not in example or shutil.which("dot")):
            done = typed(example)
            assert done.returncode == 0, f"{example}\n{done.stdout}{done.stderr}"
            # A model's table of what was expanded, and the suite's progress, go to standard error.
            assert not re.search(r"WARNING|ERROR|Warning", done.stderr), example
            assert is_for_models(example) or "conformance" in example or not done.stderr, example


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            linked = page.parent / name if name else page
            assert linked.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"


def test_every_command_and_option_is_listed():
    commands = re.findall(r"^  (\w+)  ", gkernel("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    assert "expand" in commands
    assert [name for name in commands if f"[`{name}`]" not in MANUAL] == []
    helps = "".join(gkernel(name, "--help").stdout.partition("Options:")[2] for name in commands)
    options = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", helps, re.MULTILINE))
    assert "--depfile" in options
    assert [option for option in options if not re.search(rf"`{option}[ `]", MANUAL)] == []


def test_no_page_needs_a_folder_outside_the_clone():
    # The one mention says that some tests are skipped without it.
    assert sum(page.read_text().count("../shared") for page in PAGES) <= 1
