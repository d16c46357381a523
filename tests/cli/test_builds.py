"""`--depfile`, and the examples that use it, in real Make and Ninja builds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ..commands import LIBRARIES, WAIT_SECONDS
from ..support import ROOT, gkernel, messages, request, save

pytestmark = pytest.mark.usefixtures("workdir")
BUILDS = {
    "make": ["make"],
    "cmake with make": ["cmake", "make"],
    "cmake with ninja": ["cmake", "ninja"],
}


def install_a_copy():
    """A gkernel whose files a test may change."""
    package = Path("site", "expanders").absolute()
    for source, copy in (("expanders", package), ("cli", package / "cli"), ("schemas", package / "schemas")):
        shutil.copytree(ROOT / source, copy)
    save("site/graph_kernel_expander-9.dist-info/RECORD", "")
    script = Path("gkernel").absolute()
    path = os.pathsep.join([str(package.parent), LIBRARIES])
    script.write_text(f"#!/bin/sh\nPYTHONPATH='{path}' exec '{sys.executable}' -S -m expanders.cli \"$@\"\n")
    script.chmod(0o755)
    return script


def wait_for_the_file_clock():
    """Files changed within one tick have one time, and a build cannot tell which is newer."""
    probe = Path("clock")
    probe.touch()
    start = probe.stat().st_mtime_ns
    while probe.stat().st_mtime_ns == start:
        probe.touch()


class Project:
    def __init__(self, tools):
        self.tools, self.gkernel = tools, install_a_copy()
        self.folder = Path(
            shutil.copytree(ROOT / "examples", "my kernels", ignore=shutil.ignore_patterns("build"))
        )

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=WAIT_SECONDS)
        assert done.returncode == 0, done.stdout + done.stderr

    def _times(self):
        return {path.stem: path.stat().st_mtime_ns for path in self.folder.glob("build/*.json")}

    def configure(self, *flags):
        if "cmake" in self.tools:
            generator = "Ninja" if "ninja" in self.tools else "Unix Makefiles"
            settings = f"-DGKERNEL={self.gkernel}", f"-DGKERNEL_FLAGS={';'.join(flags)}"
            self._run("cmake", "-S", ".", "-B", "build", "-G", generator, *settings)
            self.command = ["cmake", "--build", "build"]
        else:
            self.command = ["make", f"GKERNEL={self.gkernel}", f"GKERNEL_FLAGS={' '.join(flags)}"]

    def build(self):
        """The graphs that were written."""
        before = self._times()
        self._run(*self.command)
        wait_for_the_file_clock()
        return sorted(name for name, time in self._times().items() if before.get(name) != time)


@pytest.mark.parametrize("build", BUILDS)
def test_an_example_rebuilds_what_is_stale_and_nothing_else(build):
    if missing := [tool for tool in BUILDS[build] if not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is not installed")
    project, both = Project(BUILDS[build]), ["gelu", "softmax"]
    folder = project.folder
    project.configure()
    assert (project.build(), project.build()) == (both, [])
    assert (folder / "build/gelu.json").read_text() == gkernel("expand", folder / "kernels/gelu.json").stdout
    (folder / "mine.py").write_text(
        "import os, sys\nsys.path.append(os.path.dirname(__file__))\nimport helper\n"
    )
    (folder / "helper.py").touch()
    project.configure("--plugin", "mine.py")
    assert project.build() == both
    for changed, stale in (
        (folder / "kernels/gelu.json", ["gelu"]),
        (folder / "mine.py", both),
        (folder / "helper.py", both),
        (Path("site/graph_kernel_expander-9.dist-info/RECORD"), both),
        (next(Path("site").rglob("expand_softmax.py")), ["softmax"]),
    ):
        changed.touch()
        assert project.build() == stale, changed
    Path("site/graph_kernel_expander-9.dist-info").rename("site/graph_kernel_expander-10.dist-info")
    assert project.build() == both


@pytest.mark.parametrize("tool", ["make", "ninja"])
def test_awkward_names_are_quoted(tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    plugin = Path("é $x #1:a=b.py")
    plugin.touch()
    gkernel(
        "grad",
        "--plugin",
        plugin,
        "-o",
        "g.json",
        "--depfile",
        "g.d",
        save("a b.json", request("Square f32[2]")),
    )
    Path("Makefile").write_text("g.json:\n\t@touch $@\n-include g.d\n")
    Path("build.ninja").write_text("rule r\n  command = touch $out\n  depfile = g.d\nbuild g.json: r\n")

    def rebuilds():
        before = os.stat("g.json").st_mtime_ns
        wait_for_the_file_clock()
        subprocess.run([tool], check=True, capture_output=True, timeout=60)
        return os.stat("g.json").st_mtime_ns != before

    # Ninja runs every command that it has no record of.
    assert (rebuilds(), rebuilds()) == (tool == "ninja", False)
    for path in (plugin, Path("a b.json")):
        later = os.stat("g.json").st_mtime + 100
        os.utime(path, (later, later))
        assert rebuilds()
        os.utime(path, (1, 1))


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize("name", ["a[1].json", "a?.json", "a*.json"])
def test_make_takes_no_name_for_a_pattern(name):
    source, similar = save(name, request("Square f32[2]")), save("a1.json", {})
    gkernel("expand", source, "-o", "g%.json", "--depfile", "g.d")
    Path("Makefile").write_text("g\\%.json:\n\t@touch $@\n-include g.d\n")
    later = os.stat("g%.json").st_mtime + 100
    for changed, is_stale in ((similar, False), (source, True)):
        os.utime(changed, (later, later))
        assert subprocess.run(["make", "-q", "g%.json"], timeout=60).returncode == is_stale


def rules(path):
    pairs = (line.split(":") for line in Path(path).read_text().replace("\\\n", "").splitlines())
    return {output: inputs.split() for output, inputs in pairs if inputs}


def test_lines_and_directories_get_rules_too():
    for name in "ab":
        save(f"in/{name}.json", request("Square f32[2]"))
    gkernel("expand", "in", "--out-dir", "out", "--depfile", "all.d")
    gkernel("expand", "in/a.json", "--lines", "-o", "a.jsonl", "--depfile", "a.d")
    found = {**rules("all.d"), **rules("a.d")}
    assert {output: inputs[0] for output, inputs in found.items()} == {
        "out/a.json": "in/a.json",
        "out/b.json": "in/b.json",
        "a.jsonl": "in/a.json",
    }
    assert all(any(each.endswith("expand_square.py") for each in inputs) for inputs in found.values())


def test_no_graph_is_written_without_its_depfile():
    path = save("r.json", request("Square f32[2]"))
    assert gkernel("expand", path, "--depfile", "g.d").returncode == 2
    assert gkernel("expand", path, "-o", "g.json", "--depfile", "nowhere/g.d").returncode == 1
    done = gkernel("expand", path, "-o", "g;.json", "--depfile", "g.d")
    assert ("no way to quote ';'" in messages(done.stderr)[0], os.listdir()) == (True, ["r.json"])
