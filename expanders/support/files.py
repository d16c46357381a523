"""Reading within a limit, writing whole or not at all, and finding requests in directories."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Callable, Optional, Union

from expanders.support import log
from expanders.support.errors import ExpanderError, InvalidDocument

EXPECTED_SUFFIX = ".expected.json"

_MOST_LINKS = 40
_PIECE_BYTES = 2**20


class FileError(ExpanderError):
    def __init__(self, name: str, action: str, error: OSError) -> None:
        super().__init__(f"cannot {action} {name}: {error.strerror or error}")


def identity(file: Union[str, int]) -> Optional[tuple[int, int]]:
    """What all names and descriptors of one regular file share. None for anything else."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InvalidDocument(f"the input is past the size limit of {limit // 2**20} MiB")


def read(path: str, limit: int) -> bytes:
    try:
        with open(path, "rb") as file:
            check_size(os.fstat(file.fileno()).st_size, limit)
            return read_stream(file, limit)
    except OSError as error:
        raise FileError(path, "read", error) from None


def read_stream(stream: BinaryIO, limit: int) -> bytes:
    """In pieces, since one read would reserve the whole limit."""
    pieces = [stream.read(_PIECE_BYTES)]
    while len(pieces[-1]) == _PIECE_BYTES and len(pieces) * _PIECE_BYTES <= limit:
        pieces.append(stream.read(_PIECE_BYTES))
    check_size(sum(map(len, pieces)), limit)
    return b"".join(pieces)


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    try:
        existing = os.stat(path) if os.path.exists(path) else None
        descriptor = _descriptor_named(path)
        if descriptor is not None or (existing and not stat.S_ISREG(existing.st_mode)):
            # A device or a pipe is written to, not replaced. Opening /dev/stdout anew would empty its file.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
                yield file
            return
        if os.path.basename(path) in ("", os.curdir, os.pardir):
            raise OSError("it names a directory, not a file")
        # Renaming over a file does not ask for its permission.
        if existing and not (existing.st_mode & 0o222 and os.access(path, os.W_OK)):
            raise OSError("it is read-only")
        target = os.path.realpath(path)
        temporary = os.path.join(os.path.dirname(target), f".gkernel-{os.urandom(6).hex()}.tmp")
        try:
            with open(temporary, "xb") as file:
                yield file
            if existing:
                os.chmod(temporary, stat.S_IMODE(existing.st_mode))
            os.replace(temporary, target)
        except BaseException:
            with suppress(OSError):
                os.remove(temporary)
            raise
    except OSError as error:
        raise FileError(path, "write", error) from None


def _descriptor_named(path: str) -> Optional[int]:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def write(path: str, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def update(path: str, data: bytes) -> None:
    """Leaves a file that already holds the data alone, so that a build does not redo what depends on it."""
    with suppress(OSError, ExpanderError):
        if os.path.isfile(path) and read(path, len(data)) == data:
            return
    try:
        if _is_special(path):
            raise OSError("it is not a regular file")
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    except OSError as error:
        raise FileError(path, "write", error) from None
    write(path, data)


def is_expected(path: str) -> bool:
    return path.lower().endswith(EXPECTED_SUFFIX)


def _is_special(path: str) -> bool:
    """Opening a pipe that nobody holds would wait for ever."""
    return os.path.exists(path) and not os.path.isfile(path)


def _raise(error: FileError) -> None:
    raise error


def json_files(directory: str, on_error: Callable[[FileError], None] = _raise) -> list[str]:
    """Every *.json below a directory, in a fixed order. Only what is hidden is passed over in silence."""
    found = []
    for folder, folders, names in os.walk(
        directory, onerror=lambda error: on_error(FileError(error.filename, "read", error))
    ):
        folders[:] = visible(folders)
        for path in (os.path.join(folder, name) for name in folders):
            if os.path.islink(path):
                log.write(log.WARNING, f"{path} is skipped: a linked folder is read only where it is named")
        for path in (os.path.join(folder, name) for name in visible(names) if name.lower().endswith(".json")):
            if _is_special(path):
                log.write(log.WARNING, f"{path} is skipped: it is not a regular file")
            else:
                found.append(path)
    return found


def visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def requests_in(path: str, on_error: Callable[[FileError], None] = _raise) -> list[str]:
    """The file itself, or the requests and graphs below a directory."""
    if not os.path.isdir(path):
        return [path]
    return [each for each in json_files(path, on_error) if not is_expected(each)]
