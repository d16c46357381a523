"""`--tracked`: a commit can break a fixture that it does not touch, so a hook asks git for all of them."""

import os
import subprocess
from contextlib import suppress

from expanders.support import files
from expanders.support.errors import ExpanderError
from expanders.wire.document import MAX_GRAPH_BYTES

_PATTERN = ":(glob)**/fixtures/**/*.json"


def fixture_files() -> "list[str]":
    try:
        listed = subprocess.run(["git", "ls-files", "-z", _PATTERN], capture_output=True, check=True).stdout
    except FileNotFoundError:
        raise ExpanderError("--tracked needs git, which is not on PATH") from None
    except subprocess.CalledProcessError as error:
        raise ExpanderError(f"--tracked: git failed: {os.fsdecode(error.stderr).strip()}") from None
    return list(filter(_is_ours, map(os.fsdecode, listed.split(b"\0")[:-1])))


def _is_ours(path: str) -> bool:
    """Other tools keep JSON in folders of that name too."""
    with suppress(ExpanderError):
        data = files.peek(path, MAX_GRAPH_BYTES)
        return b'"input_desc"' in data or (files.is_expected(path) and data.strip() == b"null")
    return False
