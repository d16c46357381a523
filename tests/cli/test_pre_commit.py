"""The hooks, as real pre-commit installs and runs them."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ..commands import LIBRARIES, WAIT_SECONDS
from ..support import PLUGIN, ROOT, gkernel, request, save

pytestmark = pytest.mark.skipif(
    not (shutil.which("git") and importlib.util.find_spec("pre_commit")),
    reason="git and pre-commit are needed",
)


def git(*arguments, cwd=None):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", *identity, *arguments],
        cwd=cwd,
        check=True,
        capture_output=True,
        text=True,
        timeout=WAIT_SECONDS,
    ).stdout


def commit_all(folder="."):
    for arguments in (["init"], ["add", "."], ["commit", "-m", "test"]):
        git(*arguments, cwd=folder)


def hooks_after(change):
    """Whether each hook passes a commit of the change."""
    git("reset", "--hard")
    change()
    git("add", "--all")
    # Only the project is installed anew. Its dependencies are borrowed.
    environment = {"PIP_NO_DEPS": "1", "PYTHONPATH": LIBRARIES}
    environment["PRE_COMMIT_HOME"] = os.path.abspath("../cache")
    done = gkernel("-m", "pre_commit", "run", "--color=never", command=sys.executable, env=environment)
    results = [line.rpartition(".")[2] for line in done.stdout.splitlines() if line.startswith("gkernel ")]
    assert len(results) == 2, done.stdout + done.stderr
    return results


def test_the_hooks_see_every_commit_that_can_break_a_fixture(workdir, monkeypatch):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "tests")
    hooks = shutil.copytree(ROOT, workdir / "hooks", ignore=ignored)
    shutil.copy(ROOT / ".pre-commit-hooks.yaml", hooks)
    commit_all(hooks)
    os.mkdir("project")
    monkeypatch.chdir("project")
    used = [{"id": f"gkernel-{name}", "args": ["--plugin", "ops.py"]} for name in ("check", "verify")]
    revision = git("rev-parse", "HEAD", cwd=hooks).strip()
    save(".pre-commit-config.yaml", {"repos": [{"repo": str(hooks), "rev": revision, "hooks": used}]})
    plugin = Path(shutil.copy(PLUGIN, "ops.py"))
    Path(".gitignore").write_text("__pycache__\n")
    save("tests/fixtures/side.json", request("CubeSide f32[4]"))
    save("fixtures/refused.json", request("Zzz"))
    gkernel("check", ".", "--update", "--plugin", plugin)
    save("web/fixtures/users.json", [{"name": "somebody else's fixture"}])
    commit_all()

    assert hooks_after(lambda: save("fixtures/refused.json", request("Zzzz"))) == ["Passed", "Passed"]
    assert hooks_after(lambda: save("fixtures/new.json", request("Square f32[2]"))) == ["Failed", "Passed"]
    assert hooks_after(lambda: os.remove("tests/fixtures/side.expected.json")) == ["Failed", "Passed"]
    assert hooks_after(lambda: os.remove("fixtures/refused.json"))[0] == "Failed"
    broken = plugin.read_text().replace("cbrt(mass / density)", "cbrt(mass + density)")
    assert hooks_after(lambda: plugin.write_text(broken)) == ["Failed", "Failed"]
    assert hooks_after(lambda: git("rm", "-r", "fixtures", "tests")) == ["Passed", "Passed"]
