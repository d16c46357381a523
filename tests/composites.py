"""Composite graphs in a line a node: `y, mean = LayerNorm x g b epsilon=1e-5 -> f32[2,3] f32[2,1]`."""

from expanders.wire import shorthand


def composite(inputs, *nodes, outputs, process="cpu"):
    """`inputs` is `x:f32[2,3] g:f32[3]`. An operand is a name, or a constant: `i64:1` or `i64:[0,1]`."""
    known = {}

    def declare(name, text):
        known[name] = {"tensor_name": name, **shorthand.tensor(text)}
        return known[name]

    def operand(word):
        if word in known:
            return known[word]
        dtype, value = word.split(":")
        value = shorthand.attr_value(value)
        size = len(value) if isinstance(value, list) else 1
        return {"tensor_name": "k", "value": value, **shorthand.tensor(f"{dtype}[{size}]")}

    def node(line):
        names, rest = line.split(" = ")
        call, types = rest.split(" -> ")
        op, *words = call.split()
        attrs = dict(word.split("=") for word in words if "=" in word)
        flat = shorthand.request(op, "", [], {k: shorthand.attr_value(v) for k, v in attrs.items()}, [], True)
        return {
            "name": op,
            "attr": flat["attr"],
            "input_desc": [[operand(word)] for word in words if "=" not in word],
            "output_desc": list(map(declare, names.split(", "), types.split())),
        }

    return {
        "input_desc": [[declare(*each.split(":"))] for each in inputs.split()],
        "op": "block",
        "op_desc": list(map(node, nodes)),
        "output_desc": [known[name] for name in outputs.split()],
        "process": process,
    }
