"""Small random requests for any op, made from its fixtures by changes that the op accepts."""

import json
from functools import cache

import expanders
from expanders.expansion import catalogue
from expanders.wire import shorthand

from .support import ROOT, described

OPS = [cell.name for cell in catalogue.cells() if catalogue.is_builtin(cell)]
FIXTURES = sorted(path for path in ROOT.glob("fixtures/*/*.json") if not path.name.endswith(".expected.json"))
FLOATS = ("float16", "bfloat16", "float32", "float64")


def accepts(document):
    try:
        expanders.expand(document)
    except expanders.ExpanderError:
        return False
    return True


@cache
def fixtures_of(op):
    """Those that have a graph, but for blocked ones, whose sizes are not free."""
    texts = [path.read_text() for path in FIXTURES if path.parent.name == op.lower()]
    return [json.loads(text) for text in texts if "FRACTAL_NZ" not in text and accepts(json.loads(text))]


class Draft:
    """A request that stays valid while it is changed."""

    def __init__(self, fixture, flat):
        info = fixture.get("expand_info", fixture)
        self.name, self.process, self.flat = info["name"], info["process"], flat
        self.inputs, self.outputs, self.attrs = described(fixture, "input_desc"), [], {}
        for entry in info.get("attr") or ():
            self.attrs.update(entry if "expand_info" in fixture else {entry["name"]: entry["value"]})
        if not accepts(self.document(self.inputs, self.attrs)):
            self.outputs = info["output_desc"]

    def document(self, inputs, attrs):
        return shorthand.request(self.name, self.process, inputs, attrs, self.outputs, self.flat)

    def attempt(self, inputs=None, **attrs):
        inputs, attrs = self.inputs if inputs is None else inputs, {**self.attrs, **attrs}
        accepted = accepts(self.document(inputs, attrs))
        if accepted:
            self.inputs, self.attrs = inputs, attrs
        return accepted

    def with_shapes(self, change):
        return [{**each, "shape": change(each["shape"])} for each in self.inputs]

    def resize(self, change):
        """Attrs that may be sizes change along with the shapes or, failing that, stay."""

        def changed(value):
            if isinstance(value, list):
                return list(map(changed, value))
            return change(value) if type(value) is int and value > 4 else value

        inputs = self.with_shapes(lambda shape: list(map(change, shape)))
        attrs = {name: changed(value) for name, value in self.attrs.items()}
        return self.attempt(inputs, **attrs) or self.attempt(inputs)

    def sizes(self):
        return sorted({size for each in self.inputs for size in each["shape"] if size > 1})


def varied_fixture(op, random):
    """`random` is a seeded random.Random."""
    draft = Draft(random.choice(fixtures_of(op)), flat=random.random() < 0.5)
    vary_sizes(draft, random)
    vary_tensors(draft, random)
    for name, attr in catalogue.require(op).signature.attrs.items():
        values = values_like(draft.attrs.get(name, attr.default), random)
        any(draft.attempt(**{name: value}) for value in random.sample(values, min(len(values), 3)))
    return json.loads(json.dumps(draft.document(draft.inputs, draft.attrs)))


def vary_sizes(draft, random):
    # Halving them together keeps sizes in proportion that cannot change one by one.
    while max(draft.sizes(), default=0) > 64 and draft.resize(lambda size: size // 2 if size > 4 else size):
        pass
    for old in draft.sizes():
        for new in (*random.sample(range(1, 7), 6), *range(7, old)):
            if draft.resize(lambda size, old=old, new=new: new if size == old else size):
                break


def vary_tensors(draft, random):
    rank = max((len(each["shape"]) for each in draft.inputs), default=0)
    front = random.choice((lambda shape: shape[1:] or shape, lambda shape: shape, lambda shape: [3, *shape]))
    draft.attempt(draft.with_shapes(lambda shape: front(shape) if len(shape) == rank else shape))
    if len(draft.inputs) > 1 and random.random() < 0.3:
        draft.attempt(draft.inputs[:-1])
    if len(draft.inputs) > 1 and random.random() < 0.3:
        *others, last = draft.inputs
        draft.attempt([*others, {**last, "shape": [random.choice((1, size)) for size in last["shape"]]}])
    dtype = random.choice((*FLOATS, *FLOATS, "int32", "int64"))
    draft.attempt([{**x, "data_type": dtype} if x["data_type"] in FLOATS else x for x in draft.inputs])


def values_like(value, random):
    """The value itself comes up too, so that defaults are used."""
    if isinstance(value, bool):
        return [False, True]
    if isinstance(value, float):
        return [value, value / 2 or 0.25, value * 1.5 or 0.125]
    if isinstance(value, str):
        return [value, 0, 1, 2]
    if isinstance(value, (list, tuple)):
        return [[random.randint(-1, 3) for _ in value or [0]] for _ in range(6)]
    return [*range(-2, 4)]
