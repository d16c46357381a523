import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ..support import CASES, ORIGINAL_REPLIES, gkernel, graph_of, needs_shared, request, save

pytestmark = pytest.mark.usefixtures("workdir")


def fixture(name, text, expected="own"):
    save(f"f/{name}.json", request(text))
    return save(f"f/{name}.expected.json", graph_of(text) if expected == "own" else expected)


def test_white_space_and_key_order_do_not_count():
    path = fixture("a", "Softmax f32[2,3]")
    path.write_text(
        "\ufeff" + json.dumps(json.loads(path.read_text()), sort_keys=True, indent=3), encoding="utf-8"
    )
    fixture("refused", "GeLU i32[2]", None)
    for paths in (["f"], ["f/a.json", "f/a.expected.json", "f/refused.expected.json"]):
        done = gkernel("check", *paths)
        assert (done.returncode, done.stdout, done.stderr) == (0, "2 passed, 0 failed\n", "")


def test_a_mismatch_prints_a_short_diff():
    fixture("a", "Square f32[2]", json.loads(json.dumps(graph_of("Square f32[2]")).replace("Mul", "Add")))
    fixture("long", "AddN" + " f32[2]" * 300, graph_of("AddN" + " f32[3]" * 300))
    done = gkernel("check", "f")
    assert "  -y: f32[2] = Add(x, x)\n  +y: f32[2] = Mul(x, x)\n" in done.stdout
    assert (done.returncode, len(done.stdout.splitlines()) < 40) == (1, True)


def test_what_else_fails():
    save("f/missing.json", request("Square f32[2]"))
    save("f/orphan.expected.json", None)
    fixture("now_expands", "Square f32[2]", None)
    fixture("now_refused", "GeLU i32[2]", graph_of("GeLU f32[2]"))
    fixture("corrupt", "Square f32[2]").write_text("{")
    done = gkernel("check", "f", "--jobs", 2)
    for words in (
        "is missing",
        "orphaned",
        "a refusal is expected",
        "refused: $.expand_info",
        "line 1",
        "0 passed, 5",
    ):
        assert words in done.stdout
    assert done.returncode == 1


def test_finding_nothing_fails():
    Path("f").mkdir()
    done = gkernel("check", "f")
    assert (done.returncode, "no fixtures" in done.stderr) == (1, True)


def test_update_writes_what_is_wrong_and_keeps_a_graph_whose_request_broke():
    save("f/new.json", request("Square f32[2]"))
    save("f/pinned.json", request("Zzz"))
    stale = fixture("stale", "Square f32[3]", graph_of("Square f32[2]"))
    corrupt = fixture("corrupt", "Square f32[3]", "junk")
    kept = fixture("kept", "Square f32[3]").read_text()
    assert gkernel("check", "f", "--update").returncode == gkernel("check", "f").returncode == 0
    assert json.loads(stale.read_text()) == json.loads(corrupt.read_text()) == graph_of("Square f32[3]")
    assert (Path("f/pinned.expected.json").read_text(), Path("f/kept.expected.json").read_text()) == (
        "null\n",
        kept,
    )
    Path("f/kept.json").write_text("{")
    assert (gkernel("check", "f", "--update").returncode, Path("f/kept.expected.json").read_text()) == (
        1,
        kept,
    )


@pytest.mark.parametrize("text", ["CubeSide f32[2]", "Sqaure f32[2]", "Square f32[0]", "Square bool[2]"])
def test_only_a_flag_replaces_a_graph_with_a_refusal(text):
    expected = fixture("a", text, graph_of("Square f32[2]"))
    before = expected.read_text()
    for flags in (["--update"], ["--update", "--equivalent"], ["--refresh"]):
        done = gkernel("check", "f", *flags)
        assert (done.returncode, expected.read_text()) == (1, before)
        assert ("--pin-refusals" in done.stdout) == ("--update" in flags)
    assert gkernel("check", "f", "--pin-refusals").returncode == 2
    assert (gkernel("check", "f", "--update", "--pin-refusals").returncode, expected.read_text()) == (
        0,
        "null\n",
    )


def test_junit_holds_any_name_as_text():
    fixture("good", "Square f32[2]")
    fixture('<b a="1">&\n\x01', "Square f32[2]", None)
    gkernel("check", "f", "--junit", "report.xml")
    suite = ElementTree.parse("report.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert {case.get("name"): len(case) for case in suite} == {
        'f/<b a="1">&\\n\\x01.json': 1,
        "f/good.json": 0,
    }


def test_equivalent_accepts_other_steps_and_refuses_other_values():
    fixture("a", "SquaredDifference f32[4] f32[4]")
    path = Path("f/a.expected.json")
    swapped = json.loads(path.read_text())
    swapped["op_desc"][0]["input_desc"].reverse()
    save(path, swapped)
    assert (gkernel("check", "f").returncode, gkernel("check", "f", "--equivalent").returncode) == (1, 0)
    path.write_text(path.read_text().replace('"Sub"', '"Add"'))
    assert gkernel("check", "f", "--equivalent").returncode == 1


@needs_shared
def test_fixtures_recorded_from_mindspore_carry_over():
    rows = [row for row in ORIGINAL_REPLIES if row["verdict"] == "right" and row["release"] == "1.1.1"]
    for row in rows:
        save(f"f/{row['id']}.json", CASES[row["id"]]["request"])
        save(f"f/{row['id']}.expected.json", row["reply"])
    assert gkernel("check", "f", "--equivalent", "--jobs", 2).stdout.endswith(
        f"{len(rows)} passed, 0 failed\n"
    )
