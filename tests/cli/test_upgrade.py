"""Fixtures whose graphs have changed."""

import json
import tarfile
from pathlib import Path

import pytest

from expanders import vm_impl_registry
from expanders.expansion import catalogue

from ..support import DATA, gkernel, graph_of, names, request, save

pytestmark = pytest.mark.usefixtures("workdir")

SHIFTED = "e = exp(x - x.max(-1, keep_dims=True)); return e / e.sum(-1, keep_dims=True)"
UNSHIFTED = "e = exp(x); return e / e.sum(-1, keep_dims=True)"
BY_RECIPROCAL = "e = exp(x - x.max(-1, keep_dims=True)); return e * (1 / e.sum(-1, keep_dims=True))"
DOUBLED = "e = exp(x - x.max(-1, keep_dims=True)); return 2 * e / e.sum(-1, keep_dims=True)"
DEFINITION = """
import numpy as np
@vm_impl_registry.register("Mine")
def softmax(primitive):
    return lambda x: np.exp(x - np.logaddexp.reduce(x, axis=-1, keepdims=True))
"""


@pytest.fixture(autouse=True)
def no_plugins(monkeypatch):
    monkeypatch.setattr(catalogue, "_from_users", {})
    monkeypatch.setattr(vm_impl_registry, "_entries", {})


def release(formula, definition=DEFINITION):
    """A plugin stands for gkernel before and after."""
    catalogue._from_users.clear(), vm_impl_registry._entries.clear()
    source = (
        f"from expanders import *\nfrom expanders.ops import *\n@expander('Mine')\ndef mine(x): {formula}\n"
    )
    exec(source + definition, {"__name__": "mine"})


def check(*flags):
    return gkernel("check", "f", *flags)


def upgrade(before, after, **plugin):
    save("f/a.json", request("Mine f32[4,8]"))
    release(before, **plugin)
    assert check("--update").returncode == 0
    release(after, **plugin)
    return Path("f/a.expected.json").read_text()


@pytest.mark.parametrize(
    ("before", "after", "words", "equivalent"),
    [
        (SHIFTED, BY_RECIPROCAL, "only the steps changed", True),
        (UNSHIFTED, SHIFTED, "only the steps changed", True),
        (SHIFTED, UNSHIFTED, "the new graph FAILS verify", False),
        (SHIFTED, DOUBLED, "the values changed: output 0 (y) at", False),
        (DOUBLED, SHIFTED, "passes verify, and the expected one fails it", False),
    ],
)
def test_only_a_right_graph_with_the_old_values_is_equivalent(before, after, words, equivalent):
    recorded = upgrade(before, after)
    for flags, passes in (([], False), (["--equivalent"], equivalent), (["--refresh"], equivalent)):
        assert Path("f/a.expected.json").read_text() == recorded
        done = check(*flags)
        assert (done.returncode, words in done.stdout) == (0 if passes else 1, True), done.stdout
    assert (Path("f/a.expected.json").read_text() != recorded) == equivalent
    assert check().returncode == (0 if equivalent else 1)


def test_updating_with_equivalent_records_no_regression():
    recorded = upgrade(SHIFTED, UNSHIFTED)
    assert (check("--update", "--equivalent").returncode, Path("f/a.expected.json").read_text()) == (
        1,
        recorded,
    )


def test_an_op_without_a_definition_is_said_to_be_unverified():
    upgrade(SHIFTED, BY_RECIPROCAL, definition="")
    done = check("--equivalent")
    assert (done.returncode, "not verified: " in done.stdout) == (0, True)


def test_a_graph_too_large_to_compare_is_not_equivalent():
    upgrade(SHIFTED, BY_RECIPROCAL)
    done = check("--refresh", "--max-memory", "1")
    assert (done.returncode, "could not be checked" in done.stdout) == (1, True)


def test_a_changed_interface_is_not_equivalent_and_refresh_writes_nothing_new():
    save("f/a.json", request("Square f16[2]")), save("f/b.json", request("Square f16[2]"))
    old = graph_of("Square f16[2]", results="f32[2]")
    save("f/a.expected.json", old)
    done = gkernel("check", "f", "--refresh")
    assert "the interface changed: output 0 is f32[2] and f16[2]; the new graph passes verify" in done.stdout
    assert (json.loads(Path("f/a.expected.json").read_text()), Path("f/b.expected.json").exists()) == (
        old,
        False,
    )


def changed_lines(text):
    return [line.strip() for line in text.splitlines() if line[:3] in ("  -", "  +")][2:]


def test_the_diff_shows_what_changed_and_no_renumbering():
    chain = "[x := tanh(x) + x for _ in range(40)]"
    upgrade(
        f"{chain}; {chain}; return x", f"x = sqrt(x); {chain}; x = exp(x); {chain}; return x", definition=""
    )
    assert sorted(changed_lines(check().stdout)) == sorted(
        [
            "+t1': f32[4,8] = Sqrt(x)",
            "-t1: f32[4,8] = Tanh(x)",
            "+t1: f32[4,8] = Tanh(t1')",
            "-t2: f32[4,8] = Add(t1, x)",
            "+t2: f32[4,8] = Add(t1, t1')",
            "+t82': f32[4,8] = Exp(t80)",
            "-t81: f32[4,8] = Tanh(t80)",
            "+t81: f32[4,8] = Tanh(t82')",
            "-t82: f32[4,8] = Add(t81, t80)",
            "+t82: f32[4,8] = Add(t81, t82')",
        ]
    )


def test_steps_that_only_moved_make_no_diff():
    upgrade("a = exp(x); b = tanh(x); return a + b", "b = tanh(x); a = exp(x); return a + b", definition="")
    done = check()
    assert (done.returncode, changed_lines(done.stdout), "the text forms agree" in done.stdout) == (
        1,
        [],
        True,
    )


def unpack(release):
    with tarfile.open(DATA / f"fixtures-{release}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            save(member.name, None).write_bytes(archive.extractfile(member).read())


@pytest.mark.parametrize(("release", "count"), [("0.1.0", 219), ("0.2.0", 289)])
def test_the_fixtures_of_a_release_are_equivalent(release, count):
    unpack(release)
    done = gkernel("check", "fixtures", "--equivalent")
    assert (done.returncode, "not verified" in done.stdout) == (0, False), done.stdout
    assert done.stdout.endswith(f"{count} passed, 0 failed\n")


# 0.1.0 had no target files.
@pytest.mark.parametrize("target", ["examples/my-chip.json", "tests/data/small-target.json"])
def test_the_target_files_of_release_0_2_0_still_serve(target):
    unpack("0.2.0")
    listed = set(json.loads(Path(target).read_text())["primitives"])
    for source in ("examples/llama_block.json", "fixtures/layernorm/float16.json"):
        assert set(names(json.loads(gkernel("expand", source, "--target", target).stdout))) <= listed
        done = gkernel("verify", source, "--target", target)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
