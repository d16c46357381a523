"""Everything that can go wrong, typed by the phase that finds it."""

import reprlib
from collections.abc import Iterable
from typing import Any


class ExpanderError(Exception):
    """The base of every error this package raises.

    The layer that finds a fault names its `subject` in its own terms (a tensor, an attr); the layers
    above it translate that until it is a JSON `path`.
    """

    exit_status = 1

    def __init__(self, reason: str, subject: Any = None, path: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.subject = subject
        self.path = path

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


class InvalidDocument(ExpanderError):
    """The input is not one JSON object in UTF-8, or is past a limit on documents."""


class MalformedJson(InvalidDocument):
    """Its reason ends with the line and column."""


class InvalidRequest(ExpanderError):
    """The request breaks its schema or the op's signature."""


class MissingField(InvalidRequest):
    """The request has no `name` or no `process`."""


class Declined(ExpanderError):
    """The request is valid, but there is no graph for it."""

    exit_status = 3


class UnknownOp(Declined):
    def __init__(self, name: str, nearest: "tuple[str, ...]" = ()) -> None:
        super().__init__(f"Generator do not support op: {name.lower()}")
        self.nearest = nearest


class InvalidGraph(ExpanderError):
    """A graph cannot be read, or cannot run on the arrays given."""


class LimitExceeded(ExpanderError):
    """Running a graph would take more memory than allowed."""


class InvalidDefinition(ExpanderError):
    """An op, a primitive or a plugin is written wrongly."""


class InvalidSetting(ExpanderError):
    """An environment variable has a value that cannot be used."""

    exit_status = 2


def brief(value: object) -> str:
    """A value from the user, short enough for a message whatever its size or depth."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    shortener = reprlib.Repr()
    shortener.maxstring, shortener.maxlist, shortener.maxlevel = 80, 10, 3
    return shortener.repr(list(value) if isinstance(value, tuple) else value)


def explain(error: BaseException) -> str:
    """Our own errors speak for themselves; any other, such as a plugin's, needs its type."""
    return str(error) if isinstance(error, ExpanderError) else f"{type(error).__name__}: {error}"


def status_of(error: BaseException) -> int:
    return error.exit_status if isinstance(error, ExpanderError) else 1


def joint_status(statuses: Iterable[int]) -> int:
    """The exit status of a batch, in which a failure (1) wins over a decline (3)."""
    return min(filter(None, statuses), default=0)
