"""Formats. An op sees logical tensors; this puts its results in the formats of the request."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir import formats, shapes
from expanders.ir.formats import FRACTAL_NZ
from expanders.ir.node import TensorType
from expanders.ir.tensor import Tensor
from expanders.passes import fractal_nz
from expanders.support.errors import Declined


class Layout:
    def __init__(self, stored: Sequence[Tensor], types: Sequence[TensorType]) -> None:
        self.stored = stored
        self.logical_inputs = [
            tensor.trace.input(fractal_nz.logical_shape(tensor.shape), tensor.dtype)
            if fractal_nz.is_blocked(described)
            else tensor
            for tensor, described in zip(stored, types)
        ]
        self._check_formats_agree()

    def _check_formats_agree(self) -> None:
        pairs = [
            pair for pair in zip(self.logical_inputs, self.stored) if not shapes.is_scalar(pair[0].shape)
        ]
        opaque = [logical for logical, _ in pairs if logical.format not in formats.PLAIN]
        if opaque:
            first = opaque[0]
            others = [logical for logical, _ in pairs if logical.format.lower() != first.format.lower()]
        else:
            images = [logical for logical, _ in pairs if len(logical.shape) > 2]
            others = [each for each in images if each.format in formats.CHANNELS_FIRST]
            channels_last = [each for each in images if each.format in formats.CHANNELS_LAST]
            if not channels_last:
                return
            first = channels_last[0]
        if others:
            other = self.stored[self.logical_inputs.index(others[0])]
            raise Declined(
                f"inputs must share a format, got {first.format} and {other.format}", (other, "format")
            )

    def store(
        self, results: Sequence[Tensor], writes: dict[Tensor, Tensor], wanted: Sequence[TensorType] | None
    ) -> tuple[Sequence[Tensor], dict[Tensor, Tensor], list[str]]:
        """The results and writes over the stored inputs, and each result's format."""
        natural = [self._natural_format(result) for result in results]
        blocked = {logical: x for logical, x in zip(self.logical_inputs, self.stored) if logical is not x}
        if not blocked:
            return results, writes, natural
        rewrite = fractal_nz.Rewrite(blocked, [*results, *writes.values()])
        placed = [
            rewrite.blocked(result)
            if _wants_blocks(result, natural[position], wanted[position] if wanted else None)
            else rewrite.plain(result)
            for position, result in enumerate(results)
        ]
        writes = {
            blocked.get(target, target): rewrite.blocked(value) if target in blocked else rewrite.plain(value)
            for target, value in writes.items()
        }
        return placed, writes, natural

    def _natural_format(self, result: Tensor) -> str:
        """The format of the first input of the result's shape that names one."""
        for logical, tensor in zip(self.logical_inputs, self.stored):
            if logical.shape == result.shape and tensor.format != formats.DEFAULT:
                return tensor.format
        return result.format


def _wants_blocks(result: Tensor, natural_format: str, wanted: TensorType | None) -> bool:
    if not fractal_nz.fits_blocks(result.shape):
        return False
    if wanted is None:
        return natural_format == FRACTAL_NZ
    if shapes.compatible(fractal_nz.blocked_shape(result.shape), wanted.shape):
        return wanted.shape != shapes.UNKNOWN_RANK or wanted.format == FRACTAL_NZ
    return wanted.format == FRACTAL_NZ and 1 not in shapes.at_rank(result.shape, 2)[-2:]
