"""A graph's inputs and results as .npz files: arr_0, arr_1..., and after_<name> for a written input."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from expanders.ir.arrays import Array, Outcome, numpy_dtype
from expanders.ir.graph import Graph
from expanders.support import files
from expanders.support.errors import InvalidGraph, brief
from expanders.vm import memory


def read(path: str, max_memory: int, contents: str = "inputs") -> dict[str, Array]:
    """Pickles are refused."""
    files.protect(path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
            memory.require(sum(member.file_size for member in members), max_memory)
            load: Any = np.lib.format.read_array
            arrays = {each.filename[:-4]: load(archive.open(each), allow_pickle=False) for each in members}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, MemoryError) as error:
        raise InvalidGraph(
            f"{contents} must be an .npz file of plain arrays, as numpy.savez writes: {error}"
        ) from None
    # NumPy saves bfloat16 as two bytes of no type.
    return {name: x.view(numpy_dtype("bfloat16")) if x.dtype == "V2" else x for name, x in arrays.items()}


def inputs_in(arrays: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
    """One array for each input, found by its name or by its position."""
    found = []
    for position, name in enumerate(names):
        if name not in arrays and f"arr_{position}" not in arrays:
            keys = f"arr_{position} or {brief(name)}"
            raise InvalidGraph(f"input {position} must be there as {keys}, got {brief(list(arrays))}")
        found.append(arrays[name if name in arrays else f"arr_{position}"])
    if f"arr_{len(found)}" in arrays:
        raise InvalidGraph(f"the graph takes {len(found)} input(s), but there is an arr_{len(found)}")
    return found


def pack(graph: Graph, outcome: Outcome) -> bytes:
    """bfloat16 is saved as float32, which holds it exactly and which NumPy alone can read."""
    arrays: dict[str, Any] = {f"arr_{position}": output for position, output in enumerate(outcome.outputs)}
    arrays.update(
        {f"after_{graph.inputs[position].name}": value for position, value in outcome.writes.items()}
    )
    bfloat16 = numpy_dtype("bfloat16")
    for name, array in arrays.items():
        arrays[name] = array.astype(np.float32) if array.dtype == bfloat16 else array
    packed = io.BytesIO()
    np.savez(packed, **arrays)
    return packed.getvalue()
