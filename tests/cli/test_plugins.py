import json
import os
import shutil
from pathlib import Path

import pytest

from ..support import PLUGIN, gkernel, request, save

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.mark.parametrize("text", ["Mish f16[4,8]", "CubeSide f32[4] density=2.5"])
def test_a_plugins_op_works_in_every_command(text):
    name = text.split()[0]
    os.mkdir("f")
    for command in (
        f"request {text} -o f/a.json",
        "expand f/a.json -o g.json",
        f"request {text} --flat -o f/b.json",
        "check f --update --jobs 2",
        "verify f --jobs 2",
        "grad f/a.json -o back.json",
        "run back.json --trace",
        "show g.json --format dot",
        "diff g.json f/b.json",
        f"ops {name}",
        f"schema {name}",
    ):
        done = gkernel("--plugin", PLUGIN, *command.split())
        assert (done.returncode, done.stderr) == (0, ""), command


def test_a_plugin_may_be_a_module_or_in_the_environment_or_both():
    shutil.copy(PLUGIN, "my_ops.py")
    mish = request("Mish f32[2]")
    assert gkernel("expand", stdin=mish).returncode == 3
    assert gkernel("--plugin", "my_ops", "expand", stdin=mish).returncode == 0
    assert gkernel("--plugin", PLUGIN, "expand", stdin=mish, env={"GKERNEL_PLUGINS": PLUGIN}).returncode == 0
    both = gkernel("--plugin", "my_ops", "--plugin", "my_ops.py", "expand", stdin=mish)
    assert (both.returncode, both.stderr) == (0, "")


@pytest.mark.parametrize("command", ["expand f/a.json", "check f --update --jobs 2", "verify f --jobs 2"])
def test_a_plugin_may_follow_the_command(command):
    for name in "ab":
        save(f"f/{name}.json", request("CubeSide f32[2]"))
    done = gkernel(*command.split(), "--plugin", PLUGIN)
    assert (done.returncode, done.stderr, "refusal" in done.stdout) == (0, "", False)


def plugin(source):
    Path("p.py").write_text(f"from expanders import *\n{source}\n")
    return "--plugin", "p.py"


def test_a_plugins_implementation_overrides_ours_or_supplies_one():
    wrong = plugin("vm_impl_registry.register('Exp')(lambda primitive: lambda x: x + 1)")
    assert gkernel(*wrong, "verify", stdin=request("Sigmoid f32[4]")).returncode == 1
    graph = json.loads(gkernel("expand", stdin=request("Square f32[1]")).stdout.replace("Mul", "Hypot"))
    assert "unknown primitive 'Hypot'" in gkernel("run", stdin=graph).stderr
    supplied = plugin("vm_impl_registry.register('Hypot')(lambda primitive: lambda x, y: x * 0 + 5)")
    assert "min 5 max 5" in gkernel(*supplied, "run", stdin=graph).stdout


@pytest.mark.parametrize(
    ("source", "command", "status", "words"),
    [
        ("1 / 0", "expand", 2, "cannot load plugin p.py (line 2): ZeroDivisionError"),
        ("def broken(:", "expand", 2, "SyntaxError"),
        ("[expander('Mine')(lambda x: x) for _ in 'ab']", "expand", 2, "an op named Mine already exists"),
        ("expander('Mine')(lambda x: x.nope)", "expand", 1, "AttributeError"),
        ("expander('Mine')(lambda x: -x)", "verify", 3, "Mine has no definition"),
        ("expander('Mine')(lambda x: Primitive('Odd')(x))", "grad", 3, "Odd has no bprop"),
    ],
)
def test_a_faulty_plugin_gets_a_message_and_no_traceback(source, command, status, words):
    done = gkernel(*plugin(source), command, save("r.json", request("Mine f32[2]")))
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (status, True, False)


@pytest.mark.parametrize(
    "code",
    [
        "file = open('left.txt', 'w')\nfile.write('done')",
        "import atexit, pathlib\natexit.register(pathlib.Path('left.txt').write_text, 'done')",
    ],
)
def test_what_a_plugin_leaves_for_the_exit_is_done(workdir, code):
    (workdir / "late.py").write_text(code)
    assert gkernel("--plugin", "late.py", "ops", "Square").returncode == 0
    assert (workdir / "left.txt").read_text() == "done"
