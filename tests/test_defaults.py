"""An attr that a request leaves out has the value that the ops' specification gives it."""

import json
import re
from random import Random

import pytest

import expanders
from expanders.expansion.dispatch import expansion_of

from .random_requests import random_request
from .support import SHARED, needs_shared
from .varied_fixtures import OPS, accepts

pytestmark = needs_shared


def specified_defaults():
    """Rows read `| Op | tensors | name=value, ... | meaning |`."""
    text = "".join(path.read_text() for path in sorted(SHARED.glob("*OPS.md")))
    return {
        (op, name): json.loads(value)
        for op, attrs in re.findall(r"^\| (\w+)[^|]*\|[^|]*\|([^|]*)\|", text, re.MULTILINE)
        for name, value in re.findall(r"(\w+)=(\[.*?\]|[^,\s]+)", attrs)
        if op in OPS
    }


DEFAULTS = specified_defaults()


def with_attr(document, name, *value):
    """In the envelope form, with the attr left out unless a value is given."""
    others = [entry for entry in document["expand_info"]["attr"] if name not in entry]
    return {"expand_info": {**document["expand_info"], "attr": others + [{name: each} for each in value]}}


def as_list(value):
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def test_the_specification_is_read():
    assert DEFAULTS["LayerNorm", "epsilon"] == 1e-7
    assert DEFAULTS["Conv2D", "stride"] == [1, 1, 1, 1]
    assert DEFAULTS["BinaryCrossEntropy", "reduction"] == "mean"


@pytest.mark.parametrize(("op", "name"), DEFAULTS)
def test_an_attr_left_out_is_its_default(op, name):
    random, default = Random(op), DEFAULTS[op, name]
    documents = (random_request(op, random) for _ in range(100))
    document = next(
        each for each in documents if "expand_info" in each and accepts(with_attr(each, name, default))
    )
    call, graph = expansion_of(with_attr(document, name))[:2]
    assert graph.dump() == expanders.expand(with_attr(document, name, default)).dump()
    # Of a null default the spelling is free, and on this request another value might give the same graph.
    assert default is None or as_list(call.attrs[name]) == as_list(default)
    assert default is not None or not call.attrs[name]
