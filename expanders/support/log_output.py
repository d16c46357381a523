"""Where log records go, and MindSpore's format for them."""

import logging
import sys
from datetime import datetime
from functools import lru_cache
from logging.handlers import RotatingFileHandler
from typing import Optional

from expanders.support.errors import InvalidSetting

_FORMAT = "[%(levelname)s] ME(%(process)d:%(thread)d,%(processName)s):%(asctime)s [%(place)s] %(message)s"


class _Formatter(logging.Formatter):
    def formatTime(self, record: logging.LogRecord, datefmt: Optional[str] = None) -> str:
        time = datetime.fromtimestamp(record.created)
        return f"{time:%Y-%m-%d-%H:%M:%S}.{time.microsecond // 1000:03}.{time.microsecond % 1000:03}"


class _StderrHandler(logging.Handler):
    """Writes to whatever `sys.stderr` is at the time, which a host program may replace."""

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "plain", False) and sys.stderr.isatty():
            # Only a traceback has several lines, and its last is the cause.
            _to_stderr(f"{record.levelname.lower()}: " + record.getMessage().rpartition("\n")[2])
        else:
            _to_stderr(self.format(record))


class _FileHandler(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        # On a full disk, the default would print a traceback and lose the record.
        _to_stderr(self.format(record))


def _to_stderr(line: str) -> None:
    try:
        sys.stderr.write(line + "\n")
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass  # With stderr closed there is nowhere left to say so.


@lru_cache(maxsize=1)
def logger_for(level: int, file: Optional[str], max_bytes: int, backup_count: int) -> logging.Logger:
    handler: logging.Handler = _StderrHandler()
    if file:
        try:
            handler = _FileHandler(file, "a", max_bytes, backup_count, "utf-8")
        except OSError as error:
            raise InvalidSetting(f"GLOG_log_dir: cannot write {file}: {error.strerror}") from None
    handler.setFormatter(_Formatter(_FORMAT))
    logger = logging.getLogger("expanders")
    for old in [each for each in logger.handlers if isinstance(each, (_StderrHandler, _FileHandler))]:
        logger.removeHandler(old)
        old.close()
    logger.addHandler(handler)
    logger.setLevel(level)
    logger.propagate = False
    return logger
