"""The log, as MindSpore's GLOG variables set it. `logging` is imported only once a record is due."""

import os
import sys
from typing import NamedTuple, Optional

from expanders.support.errors import InvalidSetting, brief

DEBUG, INFO, WARNING, ERROR = 10, 20, 30, 40

_LONGEST_LINE = 1600

# The command sets this. A program that uses the library gets MindSpore's format even on a terminal.
plain_on_terminal = False


class Settings(NamedTuple):
    level: int = WARNING
    file: Optional[str] = None
    max_bytes: int = 52428800
    backup_count: int = 30


def _integer(variable: str, default: int, highest: Optional[int] = None) -> int:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    if text.isdecimal() and len(text) < 20 and (highest is None or int(text) <= highest):
        return int(text)
    allowed = "a whole number" if highest is None else f"a number from 0 to {highest}"
    raise InvalidSetting(f"{variable} must be {allowed}, got {brief(text)}")


def settings() -> Settings:
    level = (DEBUG, INFO, WARNING, ERROR)[_integer("GLOG_v", 2, highest=3)]
    usual = Settings()
    rotation = (
        _integer("logger_maxBytes", usual.max_bytes),
        _integer("logger_backupCount", usual.backup_count),
    )
    if _integer("GLOG_logtostderr", 1, highest=1):
        return Settings(level)
    folder = os.environ.get("GLOG_log_dir", "")  # noqa: SIM112  (MindSpore spells it so)
    if not os.path.isdir(folder):
        raise InvalidSetting(f"GLOG_log_dir must be a directory that exists, got {brief(folder)}")
    return Settings(level, os.path.abspath(os.path.join(folder, "mindspore.log")), *rotation)


def printable(text: str) -> str:
    """The text on one line: line breaks and other control characters become escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def one_line(text: str) -> str:
    """`printable`, with the middle cut from a text that nobody would read to its end."""
    if len(text) > _LONGEST_LINE:
        kept = _LONGEST_LINE // 2
        text = f"{text[:kept]}...{text[-kept:]}"
    return printable(text)


def write(level: int, *lines: str) -> None:
    """One record. It never raises: with a bad setting, that and the record both go to stderr."""
    caller = sys._getframe(1)
    place = f"{caller.f_globals['__name__'].replace('.', '/')}.py:{caller.f_lineno}"
    message = "\n".join(map(one_line, lines))
    try:
        wanted = settings()
        if level >= wanted.level:
            _emit(wanted, level, place, message)
    except InvalidSetting as error:
        complaint = printable(str(error))
        _emit(Settings(), ERROR, place, complaint)
        if level >= WARNING and message != complaint:
            _emit(Settings(), level, place, message)


def _emit(wanted: Settings, level: int, place: str, message: str) -> None:
    from expanders.support.log_output import logger_for

    logger_for(*wanted).log(level, "%s", message, extra={"place": place, "plain": plain_on_terminal})
