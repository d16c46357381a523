"""A reply filled into a template is the reply that tracing gives."""

import json
import runpy
from random import Random

import pytest

import expanders
from expanders import primitives
from expanders.expansion import cache

from .random_requests import random_request
from .support import ROOT, described, request
from .varied_fixtures import OPS


def traced(document):
    try:
        return expanders.expand(document).to_json()
    except expanders.ExpanderError:
        return None


def served(document):
    return expanders.get_op_expander(json.dumps(document)) or None


def resized(document, random):
    """A request that differs only in its sizes: equal sizes stay equal, and 1 stays 1."""
    copy = json.loads(json.dumps(document))
    fresh = iter(random.sample([*range(2, 70), 2049, 65537, 2**24 + 1], 70))
    sizes = {1: 1, -1: -1, 16: 16}
    for key in ("input_desc", "output_desc"):
        for tensor in described(copy, key) if key in copy.get("expand_info", copy) else ():
            tensor["shape"] = [sizes.get(n) or sizes.setdefault(n, next(fresh)) for n in tensor["shape"]]
    return copy


@pytest.mark.parametrize("op", OPS)
def test_other_sizes_give_the_same_bytes_as_tracing(op):
    random = Random(op)
    for with_contract in (False, True, False, True):
        document = random_request(op, random)
        if with_contract:
            document.get("expand_info", document)["output_desc"] = expanders.expand(document).dump()[
                "output_desc"
            ]
        for each in [document] * 3 + [resized(document, random) for _ in range(6)]:
            assert served(each) == traced(each)


def warmed(text, **options):
    cache._entries.clear()
    for _ in range(2):
        served(request(text, **options))
    (template,) = cache._entries.values()
    return template


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_every_op_of_the_benchmark_is_served_from_a_template(dtype):
    cache._entries.clear()
    workload = runpy.run_path(str(ROOT / "benchmarks" / "workload.py"))
    for text in workload["requests"](4 * len(workload["OPS"]), (dtype,)):
        assert expanders.get_op_expander(text) == traced(json.loads(text))
    assert [key[0].name for key, entry in cache._entries.items() if entry is None] == []


def test_a_mean_divides_by_the_new_count():
    assert warmed("ReduceMean f32[4,6]")
    assert '"value":35.0' in served(request("ReduceMean f32[5,7]"))


def test_blocked_layouts_have_templates_too():
    assert warmed("Softmax f16[2,3,16,16]@FRACTAL_NZ")
    other = request("Softmax f16[5,7,16,16]@FRACTAL_NZ")
    assert served(other) == traced(other)


def test_a_wrong_output_desc_is_still_refused(capsys):
    assert warmed("Tile f32[3,4] multiples=2,1", results="f32[6,4]")
    assert served(request("Tile f32[5,7] multiples=2,1", results="f32[11,7]")) is None
    assert "must have shape [10, 7]" in capsys.readouterr().err


def test_a_size_past_a_limit_and_padded_blocks_are_still_refused():
    assert warmed("AddN f32[2,1] f32[3]")
    assert served(request(f"AddN f32[{2**30},1] f32[{2**29}]")) is None
    assert warmed("Softmax f16[2,3,16,16]@FRACTAL_NZ")
    padded = request("Softmax f16[2,3,16,16]@FRACTAL_NZ")
    padded["expand_info"]["input_desc"][0]["infer_shape"] = [40, 30]
    assert served(padded) is None


def test_an_attr_that_is_neutral_only_at_some_sizes_is_looked_at_each_time():
    for sizes in ("f32[2,4] f32[4]", "f32[2,4] f32[4]", "f32[3,4] f32[4]"):
        assert served(request(f"RmsNorm {sizes} normalized_shape=4"))
    assert served(request("RmsNorm f32[3,5] f32[5] normalized_shape=4")) is None


def test_text_that_looks_like_a_hole_stays_text():
    process = "\x000\x00"
    assert warmed("Square f32[2,3]", process=process)
    assert json.loads(served(request("Square f32[5,7]", process=process)))["process"] == process


def test_a_changed_cell_or_primitive_is_traced_afresh(monkeypatch):
    warmed("Softmax f32[2,3]")
    monkeypatch.setattr(expanders.expand_softmax, "forced_dtype", "float16")
    assert "float16" in served(request("Softmax f32[2,3]"))
    monkeypatch.undo()
    monkeypatch.setattr(primitives.Exp, "attrs", {})
    primitives.Exp.add_attr("fast", True)
    assert '"fast"' in served(request("Softmax f32[2,3]"))


def test_the_number_of_entries_kept_is_bounded():
    for serial in range(cache.MAX_ENTRIES + 50):
        served(request(f"Muls f32[2] other={serial}.5"))
    assert 0 < len(cache._entries) <= cache.MAX_ENTRIES
