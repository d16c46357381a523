"""Names that do not exist, but were probably meant for one that does."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Optional

_BOOKKEEPING = frozenset({"input_names", "output_names", "side_effect_mem", "use_locking", "n", "dst_type"})
_MOST_COMPARED = 100
_LONGEST_COMPARED = 100


def nearest(name: str, known: Collection[str]) -> list[str]:
    """The names that a misspelt one most resembles."""
    from difflib import get_close_matches

    return get_close_matches(name[:_LONGEST_COMPARED], known, cutoff=0.7)


def near_misses(known: frozenset[str], given: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each near miss among the given names, with the known name, itself not given, that it resembles."""
    missing = known.difference(given)
    if missing:
        strangers = [name for name in given if name not in known and name not in _BOOKKEEPING]
        for name in strangers[:_MOST_COMPARED]:
            if meant := _resembled(name[:_LONGEST_COMPARED], missing):
                yield name, meant


@lru_cache(maxsize=256)
def _resembled(name: str, candidates: frozenset[str]) -> Optional[str]:
    from difflib import get_close_matches

    shortened = (each for each in sorted(candidates) if each.startswith(name) or name.startswith(each))
    matches = get_close_matches(name, candidates, n=1, cutoff=0.75)
    return matches[0] if matches else next(shortened, None) if len(name) > 2 else None
