"""No command costs its user a file."""

import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from expanders.support import files
from expanders.support.side_files import SideFile, write_with_side_file

from ..support import GKERNEL, PLUGIN, ROOT, gkernel, request, save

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


@pytest.mark.parametrize(
    "line",
    [
        "verify f --junit f/a.expected.json",
        "verify f/a.json --junit expected.xml",
        "verify f --junit expected.xml -j 2",
        "check f/a.json --junit f/b.json",
        "check f --junit expected.xml",
        "check f --target chip --junit chip",
        "check f/c.json --update --junit f/c.expected.json",
        "run f/a.json --inputs in.npz -o in.npz",
        "grad f/a.json --target chip -o g.json --depfile chip",
    ],
)
def test_no_file_that_a_command_reads_is_replaced(line):
    for name in "abc":
        save(f"f/{name}.json", SQUARE)
    assert gkernel("check", "f/a.json", "f/b.json", "--update").returncode == 0
    os.symlink("f/a.expected.json", "expected.xml")
    shutil.copy(ROOT / "examples" / "my-chip.json", "chip")
    np.savez("in.npz", np.ones(2, np.float32))
    before = contents() | {Path("chip"): Path("chip").read_bytes()}
    done = gkernel(*line.split())
    assert (done.returncode, "would overwrite" in done.stderr) == (2, True)
    assert {path: path.read_bytes() for path in before} == before
    assert not any(b"<?xml" in data for data in contents().values())


def test_the_guard_needs_no_call_from_a_command():
    save("a.json", SQUARE), os.link("a.json", "b.json")
    with files.guarding():
        files.read("a.json", 10_000)
        for name in ("a.json", "b.json"):
            with pytest.raises(files.WouldOverwrite, match=f"{name} would overwrite the input a.json"):
                files.write(name, b"lost")
    files.write("a.json", b"the library may save over what it has loaded")
    assert Path("a.json").read_text().startswith("the library")


def test_a_worker_knows_what_the_command_has_read():
    flags = "--only", "Exp,Log", "--out-dir", "cases", "-j", 2
    chip = ROOT / "examples" / "my-chip.json"
    assert gkernel("conformance", "--target", chip, *flags).returncode == 0
    target = shutil.copy(chip, next(Path("cases").rglob("graph.json")))
    before = target.read_bytes()
    done = gkernel("conformance", "--target", target, *flags)
    assert (done.returncode != 0, "would overwrite" in done.stdout + done.stderr) == (True, True)
    assert target.read_bytes() == before


def test_expected_graphs_that_are_hard_links_are_each_updated():
    save("f/a.json", SQUARE), save("f/b.json", request("Square f32[3]"))
    os.link(save("f/a.expected.json", None), "f/b.expected.json")
    assert [gkernel("check", "f", *flags).returncode for flags in (["--update"], [])] == [0, 0]


def write_pair(path, data, content=None):
    side = SideFile("{}.data".format, lambda name: f"<{name}>".encode(), lambda file: file.write(data))
    return write_with_side_file(path, side, content or (lambda found: side.mention(os.path.basename(found))))


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("step", range(4))
def test_a_file_and_its_side_file_are_written_both_or_neither(earlier, step, monkeypatch):
    if earlier:
        write_pair("p.bin", b"old")
    before, steps = contents(), itertools.count()

    def interrupted(function):
        def call(*arguments):
            if next(steps) == step % (4 if earlier else 3):
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    monkeypatch.setattr(os, "replace", interrupted(os.replace))
    with pytest.raises(KeyboardInterrupt):
        write_pair("p.bin", b"new", interrupted(lambda found: b"new"))
    assert contents() == before


def test_a_side_file_that_is_somebody_elses_stays():
    Path("p.bin.data").write_text("precious")
    assert [write_pair("p.bin", data) for data in (b"one", b"two")] == ["p.bin.1.data"] * 2
    os.remove("p.bin")
    assert write_pair("p.bin", b"two") == "p.bin.1.data"
    assert {str(path): data for path, data in contents().items()} == {
        "p.bin": b"<p.bin.1.data>",
        "p.bin.data": b"precious",
        "p.bin.1.data": b"two",
    }
