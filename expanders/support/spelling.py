"""Names that do not exist, but were probably meant for one that does."""

from __future__ import annotations

from collections.abc import Collection

_LONGEST_COMPARED = 100


def nearest(name: str, known: Collection[str]) -> list[str]:
    """The names that a misspelt one most resembles."""
    from difflib import get_close_matches

    return get_close_matches(name[:_LONGEST_COMPARED], known, cutoff=0.7)


def resembled(name: str, known: Collection[str]) -> str | None:
    """The known name that this one is a slip of the keys for, or a shorter or longer form of."""
    from difflib import get_close_matches

    name = name[:_LONGEST_COMPARED]
    alike = (
        each
        for each in sorted(known)
        if sorted(each) == sorted(name)
        or (len(each) > 3 and (each.startswith(name) or name.startswith(each)))
    )
    matches = get_close_matches(name, known, n=1, cutoff=0.75) if known else []
    return matches[0] if matches else next(alike, None) if len(name) > 2 else None
