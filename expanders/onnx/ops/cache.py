"""GroupQueryAttention's cache of keys and values, in which each row of the batch has its own length.

A position counts a row's tokens from its first. A slot is a place in the cache.
"""

from typing import NamedTuple, Optional, Union

from expanders import primitives as p
from expanders.ir import sizes
from expanders.onnx.steps import part, shaped, standard
from expanders.ops import Declined, Tensor, concat, full, iota, maximum, minimum, where


class Cache(NamedTuple):
    """What the queries attend to, and what the next step is given."""

    keys: Tensor
    values: Tensor
    present: tuple[Tensor, Tensor]
    # The position of each key, as [keys] or [batch, 1, 1, keys]. With `columns`, those say which is whose.
    positions: Tensor
    columns: Optional[Tensor] = None


def of_size(heads: Tensor, size: int) -> Tensor:
    """Heads whose size may have another name than this."""
    if sizes.agree(heads.shape[3], size):
        return part(heads, 3, 0, size)
    return shaped(heads, None, None, None, size)


def spread(x: Tensor, columns: Optional[Tensor], axis: int) -> Tensor:
    return x if columns is None else p.Gather(x, columns, axis=axis)


class Entries:
    """The new keys and values, zeros, and the past. With the past last, no index depends on its length.

    A row keeps `kept` entries of its past and takes `taken` new ones. Its other slots hold zeros.
    """

    def __init__(self, k: Tensor, v: Tensor, past_key: Tensor, past_value: Tensor, size: int) -> None:
        self.batch, self.heads, self.length, _ = k.shape
        past_key = shaped(past_key, self.batch, self.heads, None, None)
        self.capacity = past_key.shape[2]
        zeros = full((self.batch, self.heads, 1, size), 0, past_key.dtype)
        self.keys, self.values = (
            concat([*[of_size(each, past.shape[3]).astype(past.dtype) for each in (new, zeros)], past], 2)
            for new, past in ((k, past_key), (v, shaped(past_value, *past_key.shape)))
        )

    def in_full(self, kept: Tensor, taken: Union[Tensor, int], total: Tensor) -> Cache:
        """The cache either grows to the total length, or is a buffer that is already longer."""
        total = total.astype("int64")
        slots, columns = _count_to(maximum(total, full((), self.capacity, "int64"))), None
        if not isinstance(self.capacity, int):
            # Each layer's may have another length. All can share the work for the slots in use, and for one
            # more that stands for the rest.
            slots, columns = _count_to(total + 1), minimum(slots, total)
        # tract takes arithmetic on int64 for arithmetic on sizes, and cannot do all of this there.
        slots = slots.astype("int32")
        present = self._at(slots, kept, taken, columns)
        return Cache(*present, present, slots, columns)

    def in_a_window(self, kept: Tensor, taken: Tensor, window: int) -> Cache:
        """A cache that is full drops at once all that its window can spare."""
        if sizes.surely_less(self.capacity, window):
            raise Declined(f"past_key has {self.capacity} slots, fewer than local_window_size")
        spare = self.capacity - window + 1
        before, after = (p.Div(maximum(tokens - window, 0), spare) * spare for tokens in (kept, kept + taken))
        present = self._at(iota(self.capacity) + (after - before), kept - before, taken)
        # The first queries may need keys that the step drops.
        slots = iota(self.capacity + self.length)
        return Cache(*self._at(slots, kept - before, taken), present, (slots + before)[:, None, None])

    def _at(
        self, slots: Tensor, kept: Tensor, taken: Union[Tensor, int], columns: Optional[Tensor] = None
    ) -> tuple[Tensor, Tensor]:
        beyond = slots - kept
        sources = where(beyond < 0, slots + (self.length + 1), where(beyond < taken, beyond, self.length))
        shape = self.batch, self.heads, slots.shape[-1], 1
        indices = spread(sources.astype("int64")[:, None, :, None].broadcast_to(shape), columns, 2)
        k, v = (standard("GatherND", each, indices, batch_dims=2) for each in (self.keys, self.values))
        return k, v


def _count_to(end: Tensor) -> Tensor:
    return standard("Range", full((), 0, "int64"), end, full((), 1, "int64"))
