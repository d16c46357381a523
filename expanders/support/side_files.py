"""Writing a file together with the side file that it names: a model and its data, a graph and its weights."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import BinaryIO, Callable, NamedTuple

from expanders.support import files, log

_PIECE_BYTES = 2**20


class SideFile(NamedTuple):
    # The usual name, from the main file's: p.onnx gives p.onnx.data.
    name: Callable[[str], str]
    # The bytes by which a main file refers to a side file of this name, such as a quoted string.
    mention: Callable[[str], bytes]
    # Writes the content to an open file.
    write: Callable[[BinaryIO], object]


def write_with_side_file(path: str, side: SideFile, content: Callable[[str], bytes]) -> str:
    """Writes both files or neither, and returns the side file's path.

    `content` is called with that path once `side.write` has run, and gives the main file, which must store
    the base name. The name is not always the usual one: a file that the main file being replaced does not
    name, or that a renamed or copied earlier result names too, is left alone.
    """
    # Readers look beside the real file.
    real = os.path.realpath(path) if os.path.islink(path) else path
    usual = os.path.join(os.path.dirname(real), side.name(os.path.basename(real)))
    for output in (path, usual):
        files.check_output(output)
    with files.writing_errors(path):
        files.check_replaceable(path)
    with files.writing_errors(usual):
        if os.path.isdir(usual):
            raise OSError("it is a directory")
    with (
        files.writing_errors(path),
        files.temporary_beside(real) as new_main,
        files.temporary_beside(real) as new_side,
    ):
        with open(new_side, "xb") as file:
            side.write(file)
        chosen = _choose(path, real, usual, side, new_side)
        with open(new_main, "xb") as file:
            file.write(content(chosen))
        if _holds_the_same(chosen, new_side):
            files.move_over(new_main, path)
        else:
            _move_both(new_main, path, new_side, chosen)
    if chosen != usual:
        log.write(log.WARNING, f"{path} goes with {chosen}, since another file may need {usual}")
    return chosen


def _choose(path: str, real: str, usual: str, side: SideFile, new_side: str) -> str:
    stem, extension = os.path.splitext(usual)
    names = (f"{stem}.{number}{extension}" if number else usual for number in count())
    taken = []
    for name in names:
        # A reader that follows a link to the main file looks beside the link first.
        by_link = os.path.join(os.path.dirname(path), os.path.basename(name))
        if os.path.lexists(by_link) and os.path.realpath(by_link) != os.path.realpath(name):
            continue
        if not os.path.lexists(name):
            break
        if os.path.isfile(name) and not os.path.islink(name):
            taken.append(name)
    for each in taken:
        mention = side.mention(os.path.basename(each))
        if _holds(real, mention) and not any(_holds(other, mention) for other in _relatives(real, taken)):
            return each
    return next((each for each in taken if _holds_the_same(each, new_side)), name)


def _relatives(path: str, side_files: list[str]) -> Iterator[str]:
    """What may be an earlier result under another name: old.onnx, p.onnx.bak or p.onnx~, for p.onnx."""
    folder, own = os.path.split(path)
    marker = (os.path.splitext(own)[1] or own).lower()
    side_extensions = tuple(os.path.splitext(each)[1] for each in side_files)
    for name in os.listdir(folder or os.curdir):
        other = os.path.join(folder, name)
        is_candidate = marker in name.lower() and not name.endswith(side_extensions)
        if is_candidate and os.path.realpath(other) != os.path.realpath(path):
            yield other


def _holds(path: str, mention: bytes) -> bool:
    if not os.path.isfile(path):
        return False
    with suppress(PermissionError), open(path, "rb") as file:
        window = b""
        while piece := file.read(_PIECE_BYTES):
            window = window[-len(mention) :] + piece
            if mention in window:
                return True
    return False


def _holds_the_same(path: str, other: str) -> bool:
    return os.path.isfile(path) and filecmp.cmp(path, other, shallow=False)


def _move_both(new_main: str, main: str, new_side: str, side: str) -> None:
    """The old side file is put back if the main file cannot follow, so that the pair always matches."""
    files.check_output(side)
    with files.writing_errors(side):
        files.check_replaceable(side)
    with files.temporary_beside(side) as old_side:
        try:
            if os.path.exists(side):
                os.chmod(new_side, os.stat(side).st_mode)
                os.replace(side, old_side)
            files.move_over(new_side, side)
            files.move_over(new_main, main)
        except BaseException:
            if os.path.exists(new_main):
                if os.path.exists(old_side):
                    os.replace(old_side, side)
                elif not os.path.exists(new_side):
                    os.remove(side)
            raise
