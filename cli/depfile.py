"""`--depfile`: what each output was made from, as a rule that Make, Ninja and CMake read."""

import os
import re
from collections.abc import Mapping, Sequence

from expanders.support import files, log
from expanders.support.errors import ExpanderError

from . import sources, streams


def write(path: str, inputs_by_output: Mapping[str, Sequence[str]]) -> None:
    """Call it before an output takes its place, which would otherwise look up to date if this failed."""
    shared = list(map(_escaped, dict.fromkeys([*sources.user_files(), *sources.own_files()])))
    rules = []
    for output, inputs in inputs_by_output.items():
        # Standard input and pipes have no time to compare.
        named = [_escaped(each) for each in inputs if each != streams.STDIO and os.path.isfile(each)]
        if "=" in output + [*named, *shared][0]:
            log.write(log.WARNING, f"{path}: Make reads a rule whose first names hold = as an assignment")
        rules.append(" \\\n  ".join([f"{_escaped(output)}:", *named, *shared]))
    # With an empty rule, a file that an upgrade has removed makes Make rebuild, not stop.
    rules += [f"{each}:" for each in shared]
    files.write(path, os.fsencode("".join(f"{rule}\n" for rule in rules)))


def _escaped(path: str) -> str:
    if character := re.search(r"[\n\r\t;]", path):
        raise ExpanderError(f"a depfile cannot name {path}: Make has no way to quote {character[0]!r}")
    return re.sub(r"([ #|]|:(?![\\/]))", r"\\\1", path).replace("$", "$$")
