"""Reading within a limit, writing whole or not at all and never over an input, and finding requests."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Callable, Optional, Union, cast

from expanders.support import log
from expanders.support.errors import ExpanderError, InvalidDocument, InvalidSetting

EXPECTED_SUFFIX = ".expected.json"

_MOST_LINKS = 40
_PIECE_BYTES = 2**20

Identity = tuple[int, int]
# Each file that a command has used, with the names that it went by and whether as "input" or "output".
Uses = dict[Identity, dict[str, str]]

# None outside a command: a program that uses the library may well save over what it has loaded.
_uses: Optional[Uses] = None


class FileError(ExpanderError):
    def __init__(self, name: str, action: str, error: OSError) -> None:
        super().__init__(f"cannot {action} {name}: {error.strerror or error}")


class WouldOverwrite(InvalidSetting):
    """An output is a file that the command has read, or has already written."""


def identity(file: Union[str, int]) -> Optional[Identity]:
    """What all names and descriptors of one regular file share. None for anything else."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def guarding(known: Optional[Uses] = None) -> Iterator[Uses]:
    """Within the block, no file that has been read or written through this module can be replaced."""
    global _uses
    outer, _uses = _uses, {} if known is None else known
    try:
        yield _uses
    finally:
        _uses = outer


def protect(file: Union[str, int], name: Optional[str] = None, role: str = "input") -> None:
    """Call it for an input that a library opens, or that is read only after the outputs are checked."""
    if _uses is not None and (found := identity(file)):
        _uses.setdefault(found, {})[name or str(file)] = role


def used() -> Uses:
    return _uses or {}


def protect_all(uses: Uses) -> None:
    """Takes over what a worker process has used."""
    if _uses is not None:
        for found, names in uses.items():
            _uses.setdefault(found, {}).update(names)


def check_output(file: Union[str, int], name: Optional[str] = None, in_place: bool = False) -> None:
    """Every write does this. `in_place` allows a file that has been used under this very name only."""
    if _uses and (found := identity(file)):
        for other, role in _uses.get(found, {}).items():
            if not (in_place and other == file):
                raise WouldOverwrite(f"The output {name or file} would overwrite the {role} {other}.")


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InvalidDocument(f"the input is past the size limit of {limit // 2**20} MiB")


def read(path: str, limit: int) -> bytes:
    protect(path)
    return peek(path, limit)


def peek(path: str, limit: int) -> bytes:
    """Reads a file only to learn what it is, which does not make it an input."""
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


class Blocking(io.RawIOBase):
    """An inherited descriptor, unbuffered, that waits even if the parent has made it non-blocking.

    The mode cannot simply be set, since the parent shares it.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def fileno(self) -> int:
        return self.descriptor

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            try:
                data = os.read(self.descriptor, len(buffer))
            except BlockingIOError:
                self._wait([self], [])
            else:
                buffer[: len(data)] = data
                return len(data)

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            try:
                rest = rest[os.write(self.descriptor, rest) :]
            except BlockingIOError:
                self._wait([], [self])
        return len(whole)

    @staticmethod
    def _wait(readers: list[Blocking], writers: list[Blocking]) -> None:
        from select import select

        select(readers, writers, [])


@contextmanager
def replacing(path: str, in_place: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    check_output(path, in_place=in_place)
    with writing_errors(path):
        if (descriptor := _descriptor_named(path)) is not None:
            # Opening /dev/stdout anew would empty its file.
            yield cast(BinaryIO, Blocking(descriptor))
        elif _is_special(path):
            # A device or a pipe is written to, not replaced.
            with open(path, "wb") as file:
                yield file
        else:
            check_replaceable(path)
            with temporary_beside(path) as temporary:
                with open(temporary, "xb") as file:
                    yield file
                move_over(temporary, path)


def is_stream(path: str) -> bool:
    """Whether writing to it leaves no file of that name."""
    return _descriptor_named(path) is not None or (_is_special(path) and not os.path.isdir(path))


@contextmanager
def writing_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(path, "write", error) from None


def check_replaceable(path: str) -> None:
    if os.path.basename(path) in ("", os.curdir, os.pardir):
        raise OSError("it names a directory, not a file")
    if _is_special(path):
        raise OSError("it is not a regular file")
    # Renaming over a file does not ask for its permission.
    if os.path.exists(path) and not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
        raise OSError("it is read-only")


@contextmanager
def temporary_beside(path: str) -> Iterator[str]:
    """A free name in the folder of the real file. Whatever has that name at the end is removed."""
    temporary = os.path.join(os.path.dirname(os.path.realpath(path)), f".gkernel-{os.urandom(6).hex()}.tmp")
    try:
        yield temporary
    finally:
        with suppress(OSError):
            os.remove(temporary)


def move_over(temporary: str, path: str) -> None:
    """A link at `path` stays a link, and the file keeps its permissions."""
    if os.path.exists(path):
        os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
    if _uses and (found := identity(path)):
        # A hard link keeps the old file, which no longer has this name.
        _uses.get(found, {}).pop(path, None)
    os.replace(temporary, os.path.realpath(path))
    protect(path, role="output")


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


def update(path: str, data: bytes, in_place: bool = False) -> None:
    """Leaves a file that already holds the data alone, so that a build does not redo what depends on it.

    `in_place` is for a file that the command has read in order to rewrite it.
    """
    with suppress(OSError, ExpanderError):
        if os.path.isfile(path) and peek(path, len(data)) == data:
            return
    with writing_errors(path):
        check_replaceable(path)
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with replacing(path, in_place) as file:
        file.write(data)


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
