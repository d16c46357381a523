"""A graph's inputs and results as .npz files."""

from __future__ import annotations

import io
import zipfile
import zlib
from typing import Any

import numpy as np

from expanders.ir.arrays import Array, Outcome, numpy_dtype
from expanders.support.errors import InvalidGraph, brief
from expanders.vm import memory
from expanders.wire.graph import CompositeGraph


def read_inputs(path: str, graph: CompositeGraph, max_memory: int) -> list[Array]:
    """One array per input, found by tensor name or as arr_0, arr_1... Pickles are refused."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            chosen = [_member(members, node.name, position) for position, node in enumerate(graph.inputs)]
            if f"arr_{len(chosen)}" in members:
                raise InvalidGraph(
                    f"the graph takes {len(chosen)} input(s), but there is an arr_{len(chosen)}"
                )
            memory.require(sum(member.file_size for member in chosen), max_memory)
            read: Any = np.lib.format.read_array
            arrays = [read(archive.open(member), allow_pickle=False) for member in chosen]
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, MemoryError) as error:
        raise InvalidGraph(
            f"inputs must be an .npz file of plain arrays, as numpy.savez writes: {error}"
        ) from None
    # NumPy saves bfloat16 as two bytes of no type.
    return [array.view(numpy_dtype("bfloat16")) if array.dtype == "V2" else array for array in arrays]


def _member(members: dict[str, zipfile.ZipInfo], name: str, position: int) -> zipfile.ZipInfo:
    for key in (name, f"arr_{position}"):
        if key in members:
            return members[key]
    raise InvalidGraph(
        f"input {position} must be there as arr_{position} or {brief(name)}, got {brief(list(members))}"
    )


def pack(graph: CompositeGraph, outcome: Outcome) -> bytes:
    """Outputs as arr_0, arr_1..., and each written input as after_<name>. bfloat16 is saved as float32."""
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
