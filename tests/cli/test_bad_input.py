"""Files as people save them, and files that cannot be used, in every command."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from ..support import GKERNEL, gkernel, messages, request, save

pytestmark = pytest.mark.usefixtures("workdir")
SOFTMAX = request("Softmax f32[2,3]")
COMMANDS = [
    "expand {}",
    "expand --lines {}",
    "grad {}",
    "run {}",
    "verify {}",
    "show {}",
    "diff clean.json {}",
]
each_command = pytest.mark.parametrize("command", COMMANDS)


def run(command, name):
    save("clean.json", SOFTMAX)
    return gkernel(*[name if word == "{}" else word for word in command.split()])


@each_command
def test_a_file_as_windows_saves_it_changes_nothing(command):
    text = json.dumps(SOFTMAX, indent=None if "--lines" in command else "\t") + "\n"
    text = text.replace("Softmax", "SOFTMAX").replace("float32", "Float32").replace("\n", "\r\n")
    Path("é b.json").write_bytes(text.encode("utf-8-sig"))
    done = run(command, "é b.json")
    assert (done.returncode, done.stdout.replace("é b", "clean")) == (0, run(command, "clean.json").stdout)


@each_command
@pytest.mark.parametrize(
    ("content", "words"),
    [(json.dumps(SOFTMAX).encode("utf-16"), "not as UTF-16"), (b"[" * 10**5 + b"]" * 10**5, "nesting limit")],
    ids=["UTF-16", "deep"],
)
def test_an_unreadable_file_gets_one_message(command, content, words):
    Path("bad.json").write_bytes(content)
    done = run(command, "bad.json")
    assert (done.returncode, done.stderr.count(words), "Traceback" in done.stderr) == (1, 1, False)
    assert messages(done.stderr)[-1].startswith("bad.json")


@each_command
def test_a_missing_file_and_a_directory_are_named(command):
    os.mkdir("folder")
    for name in ("missing.json", "folder"):
        done = run(command, name)
        assert (done.returncode in (1, 2), done.stdout, done.stderr.count(name)) == (True, "", 1)


@pytest.mark.parametrize(("command", "limit"), [("expand {}", "16 MiB"), ("show {}", "256 MiB")])
def test_a_huge_file_is_refused_unread(command, limit):
    with open("huge.json", "wb") as file:
        file.truncate(2**40)
    assert f"size limit of {limit}" in run(command, "huge.json").stderr


def test_nesting_just_within_the_limit_is_no_trouble():
    deep = "[" * 1000 + "]" * 1000
    text = json.dumps(SOFTMAX)
    assert (
        gkernel(
            "expand", "--lines", stdin=text.replace('"attr": []', f'"attr": [{{"x": {deep}}}]')
        ).returncode
        == 0
    )
    done = gkernel("expand", stdin=text.replace("[2, 3]", deep))
    assert (done.returncode, "RecursionError" in done.stderr) == (1, False)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("command", ["expand", "expand --lines", "grad", "show", "run"])
@pytest.mark.parametrize("through", [[], ["-o", "/dev/full"]])
def test_a_full_disk_gets_one_message(command, through):
    with open("/dev/full", "wb") as full:
        arguments = [GKERNEL, *command.split(), save("r.json", SOFTMAX), *through]
        done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines()), "No space left" in done.stderr) == (1, 1, True)
