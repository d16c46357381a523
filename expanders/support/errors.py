"""Everything that can go wrong, typed by the phase that finds it."""

import reprlib
from collections.abc import Iterable
from typing import Any

_LONGEST_NAME = 100


class ExpanderError(Exception):
    """The base of every error this package raises.

    The layer that finds a fault names its `subject` in its own terms (a tensor, an attr); the layers
    above it translate that until it is a JSON `path`.
    """

    exit_status = 1
    # The position and description of the node at fault, in a composite graph.
    origin: "tuple[int, str] | None" = None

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
        super().__init__(f"Generator do not support op: {cut(name).lower()}")
        self.nearest = nearest


class InvalidGraph(ExpanderError):
    """A graph cannot be read, or cannot run on the arrays given."""


class LimitExceeded(ExpanderError):
    """Running a graph would take more memory than allowed."""


class InvalidDefinition(ExpanderError):
    """An op, a primitive or a plugin is written wrongly."""


class InvalidSetting(ExpanderError):
    """An environment variable, a target or an option has a value that cannot be used."""

    exit_status = 2


def cut(text: str) -> str:
    """A name from the user as it is, unless it is too long to be one."""
    return text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}..."


def brief(value: object) -> str:
    """A value from the user, short enough for a message whatever its size or depth."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    shortener = reprlib.Repr()
    shortener.maxstring, shortener.maxlist, shortener.maxlevel = 80, 10, 3
    return shortener.repr(list(value) if isinstance(value, tuple) else value)


def explain(error: BaseException) -> str:
    """Our own errors speak for themselves; any other, such as a plugin's, needs its type."""
    text = str(error) if isinstance(error, ExpanderError) else f"{type(error).__name__}: {error}"
    return (
        text if isinstance(error, ExpanderError) or not hasattr(error, "place") else f"{error.place}: {text}"
    )


def blame_plugin(error: Exception) -> None:
    """Has a mistake in a user's op name the last line of the user's that it passed through."""
    if isinstance(error, ExpanderError) and not isinstance(error, InvalidDefinition):
        return
    frames, place, package = error.__traceback__, "", None
    while frames:
        module = frames.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        package = package or (None if module == "expanders" else module)
        if module == package:
            place = f"{frames.tb_frame.f_code.co_filename}:{frames.tb_lineno}"
        frames = frames.tb_next
    if place and not hasattr(error, "place"):
        vars(error)["place"] = place
        if isinstance(error, ExpanderError):
            error.reason = f"{place}: {error.reason}"


def status_of(error: BaseException) -> int:
    return error.exit_status if isinstance(error, ExpanderError) else 1


def joint_status(statuses: Iterable[int]) -> int:
    """The exit status of a batch, in which a failure (1) wins over a decline (3)."""
    return min(filter(None, statuses), default=0)
