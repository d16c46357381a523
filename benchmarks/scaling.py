"""Time and memory at two sizes ten times apart, net of start-up. Linear growth shows as about 10x."""

import tempfile
from pathlib import Path

import orjson
from measuring import GKERNEL, seconds_and_mib

import expanders


def add_n(folder: Path, inputs: int) -> Path:
    tensors = [{"shape": [8, 16], "data_type": "float32"}] * inputs
    path = folder / f"addn{inputs}.json"
    path.write_bytes(orjson.dumps({"name": "AddN", "process": "cuda", "input_desc": [tensors]}))
    return path


def chain(folder: Path, nodes: int) -> Path:
    """As deep as a graph of this size can be."""
    graph = expanders.expand(orjson.loads(add_n(folder, 1).read_bytes())).dump()

    def tensor(index: int) -> "dict[str, object]":
        return {**graph["output_desc"][0], "tensor_name": f"t{index}"}

    graph["op_desc"] = [
        {"attr": [], "input_desc": [[tensor(index)]], "name": "Neg", "output_desc": [tensor(index + 1)]}
        for index in range(nodes)
    ]
    graph["output_desc"] = [tensor(nodes)]
    path = folder / f"chain{nodes}.json"
    path.write_bytes(orjson.dumps(graph))
    return path


def network(folder: Path, nodes: int) -> Path:
    """Layers of five fused nodes, each layer of another width."""
    inputs, ops = [], []

    def tensor(name: str, *shape: int) -> "dict[str, object]":
        return {"tensor_name": name, "shape": shape, "data_type": "float16", "format": "DefaultFormat"}

    def given(*shape: int) -> "dict[str, object]":
        inputs.append([tensor(f"in{len(inputs)}", *shape)])
        return inputs[-1][0]

    def node(name: str, operands: list, *shapes: "tuple[int, int]") -> "dict[str, object]":
        results = [tensor(f"n{len(ops)}_{at}", *shape) for at, shape in enumerate(shapes)]
        ops.append({"name": name, "input_desc": [[each] for each in operands], "output_desc": results})
        return results[0]

    x = given(8, 16)
    for width in range(17, 17 + nodes // 5):
        x = node("Dense", [x, given(width, width - 1)], (8, width))
        x = node("GeLU", [node("BiasAdd", [x, given(width)], (8, width))], (8, width))
        x = node("LayerNorm", [x, given(width), given(width)], (8, width), (8, 1), (8, 1))
        x = node("Softmax", [x], (8, width))
    path = folder / f"network{nodes}.json"
    path.write_bytes(
        orjson.dumps({"input_desc": inputs, "op_desc": ops, "output_desc": [x], "process": "cpu"})
    )
    return path


def main(folder: Path) -> None:
    def renamed(path: Path) -> Path:
        copy = path.with_name(f"renamed-{path.name}")
        copy.write_bytes(path.read_bytes().replace(b'"tensor_name":"t', b'"tensor_name":"u'))
        return copy

    rows = [
        (f"{name} AddN", 1_000, lambda n, name=name: [name, add_n(folder, n)])
        for name in ("expand", "grad", "verify")
    ]
    rows += [
        (f"{name} graph", 10_000, lambda n, name=name: [name, chain(folder, n)]) for name in ("show", "run")
    ]
    small = Path(__file__).resolve().parent.parent / "tests" / "data" / "small-target.json"
    for words in (["expand"], ["grad"], ["expand", "--target", small]):
        label = f"{words[0]} fused nodes" + ", small target" * len(words[2:])
        rows += [(label, 1_000, lambda n, words=words: [*words, network(folder, n)])]
    rows += [("diff graph", 10_000, lambda n: ["diff", chain(folder, n), renamed(chain(folder, n))])]
    print("| command | sizes | seconds | growth | MiB | growth |\n|---|---|---|---|---|---|")
    for label, size, arguments in rows:
        runs = [
            [seconds_and_mib([GKERNEL, *given]) for _ in range(3)]
            for given in map(arguments, (5, size, 10 * size))
        ]
        cells = []
        for column, digits in ((0, 2), (1, 0)):
            start, small, large = (min(run[column] for run in repeats) for repeats in runs)
            cells += [
                f"{small - start:.{digits}f}, {large - start:.{digits}f}",
                f"{(large - start) / (small - start):.0f}x",
            ]
        print(f"| {label} | {size:,}, {10 * size:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
