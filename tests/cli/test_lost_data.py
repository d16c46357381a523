"""No command costs its user a file."""

import os
import shutil
from pathlib import Path

import pytest

from ..support import GKERNEL, PLUGIN, gkernel, request, save

pytestmark = pytest.mark.usefixtures("workdir")
SQUARE = request("Square f32[2]")


def shell(line):
    return gkernel("-c", f'gkernel() {{ "$0" "$@"; }}; {line}', GKERNEL, command="sh")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*.*") if path.suffix != ".pyc"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gkernel expand r.json -o /dev/stdout >> log", "op_desc"),
        ("gkernel expand --lines r.json -o /dev/fd/3 3>> log", "op_desc"),
        ("ln -s /dev/stderr link; gkernel show r.json -o link 2>> log", "return"),
        ("gkernel check r.json --update --junit /dev/stdout >> log", "1 passed, 0 failed\n<?xml"),
    ],
)
def test_an_open_file_is_added_to(line, words):
    save("r.json", SQUARE)
    Path("log").write_text("earlier\n")
    assert shell(line).returncode == 0
    log = Path("log").read_text()
    assert (log[:8], words in log) == ("earlier\n", True)


@pytest.mark.parametrize(
    "line",
    [
        "expand -o r.json < r.json",
        "grad - -o r.json < r.json",
        "show -o r.json < r.json",
        "run -o r.json < r.json",
        "expand --lines r.json >> r.json",
        "expand r.json -o hard.json",
        "expand r.json -o g.json --depfile r.json",
        "expand r.json -o g.json --depfile ./g.json",
        "expand r.json --plugin ops.py -o ops.py",
        "expand r.json --plugin ops -o ops.py",
        "expand r.json --plugin uses_ops -o ops.py",
        "request Square 'f32[2]' --plugin ops.py -o ops.py",
        "check r.json --plugin ops.py --junit ops.py",
        "check linked --update",
        "check linked --refresh",
        "expand linked --out-dir mirror",
    ],
)
def test_an_output_is_never_an_input(line):
    save("r.json", SQUARE), save("linked/a.json", SQUARE), os.mkdir("mirror")
    shutil.copy(PLUGIN, "ops.py")
    Path("uses_ops.py").write_text("import ops\n")
    os.link("r.json", "hard.json")
    os.symlink("a.json", "linked/a.expected.json"), os.symlink("../linked/a.json", "mirror/a.json")
    before = contents()
    done = shell(f"gkernel {line}")
    assert (done.returncode, "would overwrite" in done.stderr, contents()) == (2, True, before)


@pytest.mark.parametrize(
    ("output", "words"), [("locked.json", "read-only"), ("new/", "directory"), ("locked.json/", "directory")]
)
def test_an_output_that_is_not_to_be_written(output, words):
    save("locked.json", "precious").chmod(0o444)
    done = gkernel("expand", "-o", output, stdin=SQUARE)
    assert (done.returncode, words in done.stderr) == (1, True)
    assert (os.listdir(), Path("locked.json").read_text()) == (["locked.json"], '"precious"')
