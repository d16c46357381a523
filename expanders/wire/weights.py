"""A composite graph's weights: inputs whose values lie in the safetensors file that `weights` names."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Callable

import numpy as np
import orjson

from expanders.ir import shapes
from expanders.ir.arrays import Array, numpy_dtype
from expanders.support import files
from expanders.support.errors import InvalidGraph, InvalidSetting, brief
from expanders.support.side_files import SideFile, write_with_side_file
from expanders.wire.graph import CompositeGraph

KEY = "weights"


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise InvalidSetting(
            "weights need safetensors; in gkernel's source folder, run: pip install '.[onnx]'"
        ) from None
    return safetensors


def held_by(graph: CompositeGraph) -> dict[str, Array]:
    """The weights of a graph that has just come from a model."""
    held = [each for each in graph.inputs if "data" in each.notes]
    return {each.name: each.notes["data"].read().reshape(shapes.stored(each.shape)) for each in held}


def path_of(graph: CompositeGraph, graph_path: str) -> str | None:
    """Where the weights of a graph that was read from a file lie, if it has any."""
    name = (graph.header or {}).get(KEY)
    if not (isinstance(name, str) and name.endswith(".safetensors")):
        return None
    if os.path.basename(name) != name or "\0" in name:
        raise InvalidGraph(f"must be the name of a file beside the graph, got {brief(name)}", path=f"$.{KEY}")
    beside = (
        os.path.join(os.path.dirname(each), name) for each in (graph_path, os.path.realpath(graph_path))
    )
    found = next(filter(os.path.isfile, beside), None)
    if found is None:
        raise InvalidGraph(f"its weights are missing: there is no {brief(name)} beside it")
    files.protect(found)
    return found


def read(graph: CompositeGraph, graph_path: str) -> dict[str, Array]:
    """Each weight by its input's name; none for a graph that names no file."""
    path = path_of(graph, graph_path)
    if path is None:
        return {}
    library = _safetensors()
    try:
        stored = library.numpy.load_file(path)
    except (library.SafetensorError, OSError, TypeError) as error:
        raise InvalidGraph(f"cannot read the weights in {path}: {error}") from None
    weights = {}
    for node in (each for each in graph.inputs if each.name in stored):
        array = weights[node.name] = stored[node.name]
        if (shapes.stored(array.shape), array.dtype) != (node.shape, numpy_dtype(node.dtype)):
            raise InvalidGraph(
                f"{path} is another graph's: it has {brief(node.name)} as {array.dtype}{list(array.shape)}"
            )
    return weights


def write(
    graph: CompositeGraph,
    weights: Mapping[str, Array],
    path: str,
    text: Callable[[], bytes],
    on_weights_path: Callable[[str], None],
) -> None:
    """Writes the graph and its weights, both or neither. `text` gives the graph once it names their file."""
    data = _safetensors().numpy.save({name: np.ascontiguousarray(each) for name, each in weights.items()})

    def content(weights_path: str) -> bytes:
        graph.header = {**(graph.header or {}), KEY: os.path.basename(weights_path)}
        on_weights_path(weights_path)
        return text()

    side = SideFile(
        lambda name: f"{os.path.splitext(name)[0]}.safetensors", orjson.dumps, lambda file: file.write(data)
    )
    write_with_side_file(path, side, content)
