import json
import os
import pty
import re
import stat
import subprocess
import sys

import pytest

import expanders

from ..commands import on_terminal
from ..support import GKERNEL, RECORD, ROOT, gkernel, messages, request, save

SOFTMAX = request("Softmax f16[8,128]")
REPLY = expanders.get_op_expander(json.dumps(SOFTMAX)) + "\n"
pytestmark = pytest.mark.usefixtures("workdir")


def test_a_file_stdin_and_a_dash_give_one_graph_and_a_newline():
    path = save("é and space/r.json", SOFTMAX)
    for done in (
        gkernel("expand", path),
        gkernel("expand", stdin=SOFTMAX),
        gkernel("expand", "-", stdin=SOFTMAX),
    ):
        assert (done.returncode, done.stdout, done.stderr) == (0, REPLY, "")


def test_the_bytes_do_not_depend_on_hashing_or_the_locale():
    document = request("LayerNormGrad f16[2,4] f16[2,4] f16[2,1] f16[2,1] f16[4]", process="é")
    replies = {
        gkernel("expand", stdin=document, env={"PYTHONHASHSEED": seed, "LC_ALL": "C"}).stdout for seed in "12"
    }
    assert replies == {expanders.expand(document).to_json() + "\n"}


def test_pretty_is_the_same_graph_indented():
    text = gkernel("expand", "--pretty", stdin=SOFTMAX).stdout
    assert (json.loads(text), text[:5], text[-2:]) == (json.loads(REPLY), '{\n  "', "}\n")


def test_precision():
    assert "float32" not in gkernel("expand", "--precision", "FP16", stdin=SOFTMAX).stdout


def test_version_help_and_usage_errors():
    assert gkernel("--version").stdout == f"gkernel {expanders.__version__}\n"
    assert "gkernel expand norm.json" in gkernel("--help").stdout
    save("r.json", SOFTMAX)
    for arguments in (
        ["nope"],
        ["expand", "--nope"],
        ["expand", "r.json", "r.json"],
        ["expand", "--lines", "--pretty"],
    ):
        assert (gkernel(*arguments).returncode, gkernel(*arguments).stdout) == (2, "")


def test_a_failure_leaves_the_output_file_as_it_was(workdir):
    (workdir / "out.json").write_text("old")
    assert gkernel("expand", "-o", "out.json", stdin="{").returncode == 1
    assert ((workdir / "out.json").read_text(), os.listdir()) == ("old", ["out.json"])


def test_the_output_keeps_its_mode_and_its_link(workdir):
    target = save("real.json", {})
    target.chmod(0o640)
    os.symlink("real.json", "link.json")
    gkernel("expand", "-o", "link.json", stdin=SOFTMAX)
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode), os.path.islink("link.json")) == (
        REPLY,
        0o640,
        True,
    )


def test_the_output_may_not_be_the_input():
    path = save("r.json", SOFTMAX)
    assert gkernel("expand", path, "-o", "./r.json").returncode == 2
    assert json.loads(path.read_text()) == SOFTMAX


def test_a_terminal_on_stdin_gets_the_usage():
    _, terminal = pty.openpty()
    done = subprocess.run([GKERNEL, "expand"], stdin=terminal, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr[:6]) == (2, "Usage:")


@pytest.mark.parametrize("arguments", [["expand"], ["expand", "--lines"], ["show"], ["run", "--trace"]])
def test_a_closed_pipe_ends_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [GKERNEL, *arguments, save("r.json", SOFTMAX)], stdout=writer, stderr=subprocess.PIPE, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_broken_json_gets_the_originals_traceback():
    save("r.json", {}).write_text('{\n  "name": }')
    log = gkernel("expand", "r.json").stderr
    assert messages(log) == ["Failed to generate graph kernel op", "Traceback (most recent call last):"]
    assert re.search(r"r\.json: .*line 2 column 11.*\n$", log)


def test_a_cause_names_the_file_and_a_line_break_stays_text():
    done = gkernel("expand", save("a\nb.json", request("GeLU i32[2]")))
    assert messages(done.stderr)[1].startswith("a\\nb.json: $.expand_info.input_desc[0].data_type: ")
    forged = gkernel("expand", stdin={"name": "x\n[ERROR] %s \x1b[31m", "process": ""}).stderr
    assert [RECORD.fullmatch(line)[2] for line in forged.splitlines()] == [
        "Generator do not support op: x\\n[error] %s \\x1b[31m"
    ]


def test_on_a_terminal_the_command_prints_only_the_level_and_the_sentence():
    assert on_terminal("expand", save("r.json", {})) == "error: expand info have no op name\n"
    save("r.json", {}).write_text("{")
    assert re.fullmatch(r"error: Failed .*\nerror: .*r\.json: .*line 1.*\n", on_terminal("expand", "r.json"))
    save("in/a.json", SOFTMAX), os.symlink(".", "in/link")
    assert on_terminal("expand", "in", "--out-dir", "out").startswith("warning: in/link is skipped: ")


def test_on_a_terminal_the_library_keeps_mindspores_format():
    shown = on_terminal("-c", "import expanders; expanders.get_op_expander('{}')", command=sys.executable)
    assert messages(shown) == ["expand info have no op name"]


def test_the_level_hides_warnings():
    declined = "request", "Softmax", "f32[0,2]"
    assert "will be declined" in messages(gkernel(*declined).stderr, "WARNING")[0]
    assert gkernel(*declined, env={"GLOG_v": "3"}).stderr == ""


def test_the_log_file_rotates(workdir):
    settings = {
        "GLOG_logtostderr": "0",
        "GLOG_log_dir": ".",
        "logger_maxBytes": "300",
        "logger_backupCount": "2",
    }
    done = gkernel("expand", "--lines", stdin="{}\n" * 20, env=settings)
    assert (done.stderr, sorted(os.listdir())) == (
        "",
        ["mindspore.log", "mindspore.log.1", "mindspore.log.2"],
    )
    assert "<stdin>:20" in messages((workdir / "mindspore.log").read_text())[-1]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"GLOG_v": "7"}, "GLOG_v"),
        ({"GLOG_logtostderr": "yes"}, "GLOG_logtostderr"),
        ({"GLOG_logtostderr": "0"}, "GLOG_log_dir"),
        ({"GLOG_logtostderr": "0", "GLOG_log_dir": "nowhere"}, "GLOG_log_dir"),
        ({"logger_maxBytes": "-1"}, "logger_maxBytes"),
        ({"logger_backupCount": "1.5"}, "logger_backupCount"),
    ],
)
def test_a_bad_setting_is_named_once(settings, named):
    done = gkernel("expand", stdin=SOFTMAX, env=settings)
    assert (done.returncode, done.stdout, [each.split()[0] for each in messages(done.stderr)]) == (
        2,
        "",
        [named],
    )


@pytest.mark.parametrize("op", ["layernorm", "hswish", "fusedadamweightdecay"])
def test_expanding_imports_one_op_and_nothing_heavy(op):
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    program += "; from expanders.cli import main; main()"
    arguments = ["-c", program, "expand", ROOT / "fixtures" / op / "float16.json", "-o", os.devnull]
    modules = gkernel(*arguments, command=sys.executable).stdout.split()
    assert [name.rpartition(".")[2] for name in modules if ".expand_" in name] == [f"expand_{op}"]
    assert [name for name in modules if ".commands." in name] == ["expanders.cli.commands.expand"]
    assert {"numpy", "jsonschema", "graphviz", "logging", "expanders.vm"}.isdisjoint(modules)
