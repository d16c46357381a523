"""`--lines` and `--out-dir`."""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path
from select import select

import pytest

import expanders

from ..commands import on_terminal, started
from ..support import gkernel, messages, request, save

GOOD, OTHER = request("Square f32[2]"), request("GeLU f32[3]", flat=True)
DECLINED, INVALID = request("Zzz"), request("GeLU i32[2]")
pytestmark = pytest.mark.usefixtures("workdir")


def reply(document):
    return expanders.expand(document).to_json()


def test_each_line_gets_a_line_in_order_and_blank_ones_none():
    lines = ["\ufeff" + json.dumps(GOOD), "", "  ", "{", json.dumps(DECLINED), "{}", json.dumps(OTHER)]
    done = gkernel("expand", "--lines", stdin="\r\n".join(lines))
    assert done.stdout.split("\n") == [reply(GOOD), "null", "null", "null", reply(OTHER), ""]
    assert [f"<stdin>:{number}:" in done.stderr for number in range(1, 8)] == [False] * 3 + [True] * 3 + [
        False
    ]


@pytest.mark.parametrize(
    ("documents", "status"), [([], 0), ([GOOD, DECLINED], 3), ([DECLINED, INVALID, DECLINED], 1)]
)
def test_a_failure_wins_over_a_decline(documents, status):
    assert gkernel("expand", "--lines", stdin="\n".join(map(json.dumps, documents))).returncode == status


def test_lines_that_span_reads_and_one_past_the_limit():
    long = json.dumps({**GOOD, "padding": "x" * 2**20})
    done = gkernel(
        "expand", "--lines", stdin="\n".join([long, "x" * 17 * 2**20, *[json.dumps(OTHER)] * 3000])
    )
    assert done.stdout.splitlines() == [reply(GOOD), "null", *[reply(OTHER)] * 3000]
    assert messages(done.stderr)[1] == "<stdin>:2: the input is past the size limit of 16 MiB"


def talking(*arguments):
    return started("expand", "--lines", *arguments)


def test_a_build_can_talk_to_one_process():
    with talking() as process:
        # The start of the next request must not hold this reply back.
        process.stdin.write(json.dumps(GOOD).encode() + b"\n{")
        assert process.stdout.readline().decode() == reply(GOOD) + "\n"
        process.stdin.write(json.dumps(OTHER).encode()[1:] + b"\n")
        assert process.stdout.readline().decode() == reply(OTHER) + "\n"
    assert process.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_half_written_file(number, request):
    # As in a script's background job.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)))
    Path("out.jsonl").write_text("old")
    with talking("-o", "out.jsonl") as process:
        process.stdin.write(json.dumps(GOOD).encode() + b"\n{}\n")
        assert b"no op name" in process.stderr.readline()
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert (process.returncode, os.listdir()) == (128 + number, ["out.jsonl"])
    assert Path("out.jsonl").read_text() == "old"


def test_a_signal_that_does_not_interrupt_the_wait_for_a_line_still_ends_it():
    Path("late.py").write_text(
        "import signal, threading\n"
        "def signal_this_thread():\n"
        "    open('cue').read()\n"
        "    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)\n"
        "threading.Thread(target=signal_this_thread, daemon=True).start()\n"
    )
    os.mkfifo("cue")
    with talking("--plugin", "late.py") as process:
        process.stdin.write(json.dumps(GOOD).encode() + b"\n")
        assert process.stdout.readline().decode() == reply(GOOD) + "\n"
        Path("cue").write_text("")
        assert process.wait(60) == 128 + signal.SIGTERM


@pytest.mark.parametrize("flags", [["--lines"], ["--lines", "-o", "/dev/stdout"], []])
def test_pipes_that_the_parent_left_non_blocking_lose_nothing(flags):
    wide = request("AddN" + " f32[2]" * 1500)
    (requests, to_child), (from_child, replies) = os.pipe(), os.pipe()
    os.set_blocking(requests, False), os.set_blocking(replies, False)
    with started("expand", *flags, stdin=requests, stdout=replies) as process:
        os.close(requests)
        with open(to_child, "wb", buffering=0) as stream:
            # In small pieces, so that the child finds its input empty.
            for piece in json.dumps(wide).encode().split(b" "):
                stream.write(piece)
        # Nothing is read until the child has found its output full.
        while process.poll() is None and select([], [replies], [], 0)[1]:
            time.sleep(0.01)
        os.close(replies)
        with open(from_child) as stream:
            assert stream.read() == reply(wide) + "\n"
    assert process.returncode == 0


def test_a_signal_ends_the_command_while_nobody_reads_its_output():
    Path("many.jsonl").write_text(f"{json.dumps(OTHER)}\n" * 2000)
    with talking("many.jsonl") as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 128 + signal.SIGINT


@pytest.mark.parametrize("text", [json.dumps([GOOD, GOOD]), f"{json.dumps(GOOD)}\n{json.dumps(GOOD)}\n"])
def test_several_requests_without_the_flag_are_told_what_to_do(text):
    done = gkernel("expand", stdin=text)
    assert (done.returncode, done.stdout) == (1, "")
    assert "--lines" in messages(done.stderr)[1]


def tree(folder):
    return {
        str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()
    }


def test_names_are_mirrored_and_a_failure_stops_nothing():
    for name, document in {
        "in/a.json": GOOD,
        "in/é b/C.JSON": OTHER,
        "in/bad.json": DECLINED,
        "d.json": GOOD,
    }.items():
        save(name, document)
    for ignored in ("in/a.expected.json", "in/notes.txt", "in/.hidden/e.json"):
        save(ignored, {})
    done = gkernel("expand", "in", "d.json", "--out-dir", "out")
    assert tree("out") == {
        "a.json": f"{reply(GOOD)}\n",
        "é b/C.JSON": f"{reply(OTHER)}\n",
        "d.json": f"{reply(GOOD)}\n",
    }
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (3, "", 2)
    assert "in/bad.json" in done.stderr


def test_only_a_changed_file_is_touched_even_with_the_output_inside_the_input():
    save("in/a.json", GOOD), save("in/b.json", GOOD)
    gkernel("expand", "in", "--out-dir", "in/out")
    for name in ("a", "b"):
        os.utime(f"in/out/{name}.json", (1, 1))
    save("in/b.json", OTHER)
    assert gkernel("expand", "in", "--out-dir", "in/out").returncode == 0
    assert {name: os.stat(f"in/out/{name}").st_mtime == 1 for name in tree("in/out")} == {
        "a.json": True,
        "b.json": False,
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x", "x/y", "--out-dir", "out"], "collide"),
        (["x", "--out-dir", "x"], "overwrite"),
        (["x", "--out-dir", "x/y"], "overwrite"),
    ],
)
def test_a_conflict_is_refused_before_anything_is_written(arguments, words):
    save("x/a.json", GOOD), save("x/y/a.json", OTHER)
    before = tree(".")
    done = gkernel("expand", *arguments)
    assert (done.returncode, words in done.stderr, tree(".")) == (2, True, before)


def test_a_batch_finishes_and_names_what_is_stale_or_skipped():
    for name in ("broken", "deleted", "locked", "piped", "taken", "z"):
        save(f"in/{name}.json", GOOD)
    gkernel("expand", "in", "--out-dir", "out")
    for name in ("locked", "z"):
        save(f"in/{name}.json", OTHER)
    save("in/broken.json", INVALID), save("elsewhere/a.json", GOOD), save("out/notes.json", {})
    for path in ("in/deleted.json", "out/piped.json", "out/taken.json"):
        os.remove(path)
    os.chmod("out/locked.json", 0o444)
    os.mkdir("out/taken.json"), os.mkfifo("out/piped.json"), os.mkfifo("in/pipe.json")
    os.symlink("../elsewhere", "in/linked")
    done = gkernel("expand", "in", "--out-dir", "out")
    assert (done.returncode, Path("out/z.json").read_text()) == (1, f"{reply(OTHER)}\n")
    assert [each.split(":")[0] for each in messages(done.stderr)[2:]] == [
        "out/broken.json is stale",
        "cannot write out/locked.json",
        "out/locked.json is stale",
        "cannot write out/piped.json",
        "cannot write out/taken.json",
    ]
    assert [each.split(":")[0] for each in messages(done.stderr, "WARNING")] == [
        "in/linked is skipped",
        "in/pipe.json is skipped",
        "out/deleted.json is stale",
    ]


def test_grad_takes_lines_and_directories():
    softmax = request("Softmax f32[2,3]")
    backward = [gkernel("grad", stdin=each).stdout for each in (GOOD, softmax)]
    done = gkernel("grad", "--lines", stdin="\n".join(map(json.dumps, [GOOD, DECLINED, softmax, GOOD])))
    assert (done.returncode, done.stdout) == (3, f"{backward[0]}null\n{backward[1]}{backward[0]}")
    save("in/a.json", GOOD), save("in/b.json", softmax)
    assert gkernel("grad", "in", "--out-dir", "out").returncode == 0
    assert tree("out") == {"a.json": backward[0], "b.json": backward[1]}


def test_a_terminal_gets_a_progress_bar():
    save("in/a.json", GOOD), save("in/b.json", GOOD)
    assert "Expanding" in on_terminal("expand", "in", "--out-dir", "out")


def test_indented_json_given_as_lines_is_told_what_to_do():
    done = gkernel("expand", "--lines", stdin=json.dumps(GOOD, indent=2))
    assert (done.returncode, "jq -c" in messages(done.stderr, "WARNING")[0]) == (1, True)
