"""`--target`, `--without` and `targets`."""

import json
import os
from pathlib import Path

import pytest

from ..support import gkernel, messages, names, request, save

pytestmark = pytest.mark.usefixtures("workdir")
SQUARES = request("SquaredDifference f32[4] f32[4]")
CHOICES = [["--target", "chip.json"], ["--without", "tanh, sub", "--without", "Erf"]]


@pytest.fixture(autouse=True)
def chip(workdir):
    save("chip.json", {"primitives": ["Add", "Mul", "Neg"]})
    save("in/a.json", SQUARES), save("in/b.json", SQUARES)


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize(
    "command",
    [
        "expand in/a.json",
        "expand --lines in/a.json",
        "grad in/a.json",
        "show in/a.json",
        "run --trace in/a.json",
    ],
)
def test_a_command_keeps_to_the_target(command, choice):
    done = gkernel(*command.split(), *choice)
    assert (done.returncode, "Neg" in done.stdout, "Sub" in done.stdout) == (0, True, False)


def test_batches_checks_and_diffs_keep_to_the_target():
    choice = CHOICES[0]
    gkernel("expand", "in", "--out-dir", "out", "--depfile", "out.d", *choice)
    assert sorted(names(json.loads(Path("out/a.json").read_text()))) == ["Add", "Mul", "Neg"]
    assert "chip.json" in Path("out.d").read_text().split()
    assert gkernel("diff", "in/a.json", "out/a.json", *choice).stdout == "identical\n"
    assert gkernel("check", "in", "--update", "--jobs", 2, *choice).returncode == 0
    assert json.loads(Path("in/b.expected.json").read_text()) == json.loads(Path("out/a.json").read_text())
    assert gkernel("check", "in").stdout.count("only the steps changed") == 2


def test_request_warns_of_what_the_target_will_decline():
    done = gkernel("request", "Sigmoid", "f32[2]", "--target", "chip.json")
    assert (done.returncode, "will be declined" in messages(done.stderr, "WARNING")[0]) == (0, True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--target akj", "neither a file nor a built-in target"),
        ("--target in/a.json", "must have the key primitives"),
        ("--target in", "cannot read in"),
        ("--without Tnah", "Tanh"),
        ("--target chip.json -o chip.json", "would overwrite"),
    ],
)
def test_a_bad_choice_is_a_usage_error(flags, words):
    done = gkernel("expand", "in/a.json", *flags.split())
    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True)
    assert sorted(os.listdir()) == ["chip.json", "in"]


def test_a_printed_target_is_a_file_to_start_from():
    assert gkernel("targets").stdout.startswith("akg ")
    printed = gkernel("targets", "akg", "--without", "Sub").stdout
    assert {"Add", "Sub", "Log1p"} & set(json.loads(printed)["primitives"]) == {"Add"}
    Path("mine.json").write_text(printed)
    assert "Neg" in gkernel("expand", "in/a.json", "--target", "mine.json").stdout
    assert gkernel("targets", "nope").returncode == 2
