"""The project as it is installed, and the examples and docs that lean on it."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import expanders

from .commands import LIBRARIES, WAIT_SECONDS
from .support import ROOT, gkernel

FIXTURE = ROOT / "fixtures" / "layernorm" / "float16.json"


def run(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=WAIT_SECONDS, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy, so that building leaves nothing in the checkout."""
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "tests")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


def assert_installs_and_runs(requirement, folder):
    """Only the project is installed anew. Its dependencies are borrowed, without their .pth files."""
    target = folder / "installed"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, requirement)
    assert [
        path.name for path in target.iterdir() if path.name != "bin" and "dist-info" not in path.name
    ] == ["expanders"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(target), LIBRARIES])}
    command = [sys.executable, "-S", target / "bin" / "gkernel"]
    assert run(*command, "expand", FIXTURE, env=environment, cwd=folder) == gkernel("expand", FIXTURE).stdout
    for arguments in (["check", FIXTURE], ["verify", FIXTURE], ["grad", FIXTURE], ["show", FIXTURE], ["ops"]):
        run(*command, *arguments, env=environment, cwd=folder)
    run(*command, "conformance", "--only", "Softmax", "--out-dir", "cases", env=environment, cwd=folder)


def test_the_wheel_holds_every_module_and_schema_and_runs(source, tmp_path):
    wanted = {
        prefix + path.relative_to(source).as_posix()
        for folder, prefix in [
            ("expanders", ""),
            *((each, "expanders/") for each in ("cli", "schemas", "fixtures")),
        ]
        for path in (source / folder).rglob("*.*")
        if not path.name.endswith(".expected.json")
    }
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == wanted
    assert_installs_and_runs(wheel, tmp_path)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_git_url_installs_and_runs(source, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run("git", *arguments, cwd=source)
    assert_installs_and_runs(f"git+{source.as_uri()}", tmp_path)


@pytest.mark.parametrize("kind", ["op", "primitive"])
def test_a_generated_table_is_up_to_date(kind):
    docs = ROOT / "docs"
    assert run(sys.executable, docs / f"{kind}_table.py") == (docs / f"{kind}s.md").read_text()


def test_the_manual_lists_every_public_name():
    from expanders import ops

    for names, page in ((expanders.__all__, "library.md"), (ops.__all__, "writing-an-op.md")):
        text = (ROOT / "docs" / page).read_text()
        assert [name for name in names if not re.search(rf"`@?{name}\b", text)] == []
