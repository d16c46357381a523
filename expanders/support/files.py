"""Reading within a limit, writing whole or not at all, and finding requests in directories."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from expanders.support.errors import ExpanderError, InvalidDocument

EXPECTED_SUFFIX = ".expected.json"


class FileError(ExpanderError):
    def __init__(self, name: str, action: str, error: OSError) -> None:
        super().__init__(f"cannot {action} {name}: {error.strerror or error}")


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
    data = stream.read(limit + 1)
    check_size(len(data), limit)
    return data


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    try:
        existing = os.stat(path) if os.path.exists(path) else None
        if existing and not stat.S_ISREG(existing.st_mode):
            # A device or a pipe must be written to, not replaced.
            with open(path, "wb") as file:
                yield file
            return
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


def write(path: str, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def update(path: str, data: bytes) -> None:
    """Leaves a file that already holds the data alone, so that a build does not redo what depends on it."""
    with suppress(OSError, ExpanderError):
        if os.path.isfile(path) and read(path, len(data)) == data:
            return
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    except OSError as error:
        raise FileError(path, "write", error) from None
    write(path, data)


def is_expected(path: str) -> bool:
    return path.lower().endswith(EXPECTED_SUFFIX)


def json_files(directory: str) -> "list[str]":
    """Every *.json below a directory, in a fixed order. Hidden files and directories are passed over."""

    def refuse(error: OSError) -> None:
        raise FileError(error.filename, "read", error)

    found = []
    for folder, folders, names in os.walk(directory, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        visible = sorted(name for name in names if not name.startswith("."))
        found += [os.path.join(folder, name) for name in visible if name.lower().endswith(".json")]
    return found


def requests_in(path: str) -> "list[str]":
    """The file itself, or the requests below a directory."""
    return [each for each in json_files(path) if not is_expected(each)] if os.path.isdir(path) else [path]
