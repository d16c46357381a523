"""`--depfile`: what each output was made from, as a rule that Make, Ninja and CMake read."""

import os
import re
from collections.abc import Mapping, Sequence

from expanders.support import files, log
from expanders.support.errors import ExpanderError

from . import sources, streams


def write(path: str, inputs_by_output: Mapping[str, Sequence[str]], side_files: Sequence[str] = ()) -> None:
    """Call it before an output takes its place, which would otherwise look up to date if this failed.

    An output's first input is the one that the build names. The side files that are written with it count
    as inputs too, so that deleting one rebuilds the output.
    """
    if os.path.realpath(path) in map(os.path.realpath, side_files):
        raise files.WouldOverwrite(f"--depfile {path} would overwrite an output.")
    shared = list(map(_escaped, dict.fromkeys([*side_files, *sources.user_files(), *sources.own_files()])))
    rules, may_vanish = [], []
    for output, inputs in inputs_by_output.items():
        # Standard input and pipes have no time to compare.
        named = [_escaped(each) for each in inputs if each != streams.STDIO and os.path.isfile(each)]
        if "=" in output + [*named, *shared][0]:
            log.write(log.WARNING, f"{path}: Make reads a rule whose first names hold = as an assignment")
        # In a target, % would make the rule a pattern.
        target = _escaped(output).replace("%", r"\%")
        rules.append(" \\\n  ".join([f"{target}:", *named, *shared]))
        may_vanish += [each for each in named if each != _escaped(inputs[0])]
    # With an empty rule, a file that has gone makes Make rebuild, not stop.
    rules += [f"{each}:" for each in dict.fromkeys([*may_vanish, *shared])]
    files.write(path, os.fsencode("".join(f"{rule}\n" for rule in rules)))


def _escaped(path: str) -> str:
    if character := re.search(r"[\n\r\t;]", path):
        raise ExpanderError(f"a depfile cannot name {path}: Make has no way to quote {character[0]!r}")
    return re.sub(r"([ #|*?[]|:(?![\\/]))", r"\\\1", path).replace("$", "$$")
