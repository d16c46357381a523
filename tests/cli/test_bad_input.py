"""Files as people save them, and files that cannot be used, in every command."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from expanders.wire import document, schema

from ..support import GKERNEL, gkernel, graph_of, messages, request, save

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
            "expand", "--lines", stdin=text.replace('"attr": []', f'"attr": [{{"note": {deep}}}]')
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
        done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True, timeout=60)
    assert (done.returncode, len(done.stderr.splitlines()), "No space left" in done.stderr) == (1, 1, True)


def test_too_many_ops_are_refused_unparsed():
    assert schema.load("graph")["properties"]["op_desc"]["maxItems"] == document.MAX_OPS
    # It is cut short, so a parser would have another complaint.
    op = b'{"name":"Neg","input_desc":[],"output_desc":[]},'
    Path("huge.json").write_bytes(b'{"output_desc":[],"op_desc":[' + op * 500_001)
    done = run("show {}", "huge.json")
    assert messages(done.stderr)[-1] == "huge.json: $.op_desc: 500001 items are past the limit of 500000"


def flat_with(**members):
    return {**request("AddN f32[2]", flat=True), **members}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: {**graph_of("Square f32[2]"), "op_desc": [0] * 500_001}, "$.op_desc: 500001 items are past"),
        (lambda: flat_with(input_desc=[0] * 100_001), "$.input_desc: 100001 items are past"),
        (lambda: flat_with(input_desc=[[], [0] * 100_001]), "$.input_desc[1]: 100001 items are past"),
        (lambda: flat_with(output_desc=[0] * 100_001), "$.output_desc: 100001 items are past"),
        (
            lambda: flat_with(input_desc=[[{"shape": ["x"] * 10**6, "data_type": "bool"}]]),
            "$.input_desc[0][0].shape: 1000000 items are past the limit of 32 on rank",
        ),
    ],
)
def test_a_limit_is_refused_before_the_items_are_looked_at(make, words):
    done = gkernel("show", stdin=make())
    assert (done.returncode, words in done.stderr) == (1, True)


@pytest.mark.parametrize("command", ["expand", "show", "verify", "check --junit -"])
@pytest.mark.parametrize("key", ["name", "data_type", "attr"])
def test_a_huge_value_is_cut_where_it_is_quoted(command, key):
    huge = "x" * 10**6
    changes = {
        "name": {"name": huge},
        "data_type": {"input_desc": [[{"shape": [1], "data_type": huge}]]},
        "attr": {"attr": [{"name": huge, "value": value} for value in (1, 2)]},
    }
    save("r.expected.json", graph_of("Square f32[2]"))
    done = gkernel(*command.split(), save("r.json", flat_with(**changes[key])))
    assert done.returncode in (1, 3)
    assert max(map(len, (done.stdout + done.stderr).splitlines())) < 4000


@pytest.mark.parametrize("command", ["expand -", "expand --lines -", "show -", "run -", "verify -"])
@pytest.mark.parametrize(
    ("redirection", "words"), [("<&-", "read standard input"), ("< r.json >&-", "write standard output")]
)
def test_a_closed_stream_is_named(command, redirection, words):
    save("r.json", SOFTMAX)
    done = gkernel("-c", f'"$0" {command} {redirection}', GKERNEL, command="sh")
    assert (done.returncode, f"cannot {words}: it is closed" in done.stderr) == (1, True)


def test_a_closed_standard_error_costs_only_the_messages():
    save("in/a.json", SOFTMAX), save("in/b.json", SOFTMAX)
    for arguments, status in (("expand in --out-dir out", 0), ("expand --nope", 2)):
        done = gkernel("-c", f'"$0" {arguments} 2>&-', GKERNEL, command="sh")
        assert (done.returncode, done.stdout) == (status, "")


@pytest.mark.parametrize("arguments", ["expand {}", "show r.json {}", "{}", "expand --{}", "expand {0}.d"])
def test_a_usage_error_escapes_control_characters(arguments):
    name = "a\x1b[2J\x07b"
    save("r.json", SOFTMAX), os.mkdir(f"{name}.d")
    done = gkernel(*arguments.format(name).split())
    assert (done.returncode, done.stderr.replace("\n", "").isprintable()) == (2, True)
    assert "a\\x1b[2J\\x07b" in done.stderr


@pytest.mark.parametrize(
    ("value", "words"),
    [("NaN", "no NaN"), ("-Infinity", "no NaN or Infinity"), ("/* all */ 1", "no comments")],
)
def test_what_json_lacks_is_named(value, words):
    done = gkernel("expand", stdin=f'{{"é": {value}}}')
    assert (done.returncode, f"JSON has {words}" in done.stderr, "line 1 column" in done.stderr) == (
        1,
        True,
        True,
    )
