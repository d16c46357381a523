"""Whether a graph's JSON keeps to a target file, worked out from the two documents alone."""


def assert_legal(graph, file):
    entries = [{"name": each} if isinstance(each, str) else each for each in file["primitives"]]
    entries = {each["name"]: each for each in entries}
    for op in graph["op_desc"] or ():
        entry, operands = entries[op["name"]], [each for group in op["input_desc"] or () for each in group]
        attrs = {attr["name"]: attr["value"] for attr in op["attr"] or ()}
        for limits in (file, entry):
            for tensor in (*operands, *op["output_desc"]):
                assert tensor["data_type"] in limits.get("dtypes", tensor["data_type"].split()), op
                assert len(tensor["shape"]) <= limits.get("max_rank", 99), op
        for name, wanted in entry.get("only", {}).items():
            assert set(attrs[name] if isinstance(attrs[name], list) else [attrs[name]]) == {wanted}, op
        if "max_axes" in entry:
            assert len(attrs["axis"] or operands[0]["shape"]) <= entry["max_axes"], op
        shapes = [tuple(each["shape"]) for each in operands if "value" not in each]
        if op["name"].endswith("MatMul"):
            shapes = [shape[:-2] for shape in shapes]
        if op["name"] not in ("Concat", "Gather", "ScatterAdd", "OneHot", "Conv2D", "InplaceAssign"):
            alike = {"numpy": lambda shape: None, "same-rank": len, "none": tuple}
            assert len(set(map(alike[file.get("broadcast", "numpy")], shapes))) <= 1, op
