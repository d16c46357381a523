"""Sweeps every elementwise op and writes the table in README.md here. It exits 1 past a bound."""

import argparse
import math
import re
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from .formulas import FORMULAS
from .sweep import BOUNDS, DTYPES, TARGETS, Effort, sweep

PAGE = Path(__file__).with_name("README.md")
TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)
DENSE = Effort(per_binade=256, per_middle_binade=2**14, half_stride=1, worst=8, spread=24)
# An op of many inputs is swept once for each, and is mostly arithmetic.
MANY_INPUTS = DENSE._replace(per_binade=64, per_middle_binade=2**11)


def measure(position, exhaustive):
    """(dtype, target, backward): the worst point. Formulas cannot be pickled, so a worker gets a position."""
    formula = FORMULAS[position]
    effort = DENSE if len(formula.held) <= 4 else MANY_INPUTS
    if exhaustive:
        effort = effort._replace(spread=2**31)
    return {
        (dtype, target, backward): worst
        for dtype in DTYPES
        for backward in (False, True)
        for target, worst in sweep(formula, dtype, TARGETS, effort, backward).items()
    }


def table(errors):
    def cell(worst, column):
        found = (worst[(*column, backward)] for backward in (False, True) if (*column, backward) in worst)
        return " / ".join(f"{math.ceil(10 * error - 1e-6) / 10:.1f}" for error in found)

    rows = [
        ["op", *(dtype if target == "akg" else f"{dtype}, {target}" for dtype, target in BOUNDS)],
        ["---", *["--:"] * len(BOUNDS)],
        ["**bound**", *(f"**{most}**" for most in BOUNDS.values())],
        *([op, *(cell(errors[op], column) for column in BOUNDS)] for op in sorted(errors, key=str.lower)),
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="sweep only these, and print their table")
    parser.add_argument("--exhaustive", action="store_true", help="ask mpmath about every point (slow)")
    arguments = parser.parse_args()
    if unknown := set(arguments.ops) - {formula.op for formula in FORMULAS}:
        parser.error(f"no formula for {', '.join(sorted(unknown))}")
    chosen = [at for at, formula in enumerate(FORMULAS) if formula.op in arguments.ops or not arguments.ops]
    errors, misses = defaultdict(dict), 0
    with ProcessPoolExecutor() as pool:
        for at, found in zip(chosen, pool.map(partial(measure, exhaustive=arguments.exhaustive), chosen)):
            formula = FORMULAS[at]
            for key, worst in found.items():
                errors[formula.op][key] = max(worst.error, errors[formula.op].get(key, 0))
                if worst.error > BOUNDS[key[:2]]:
                    misses += 1
                    print(f"{formula} in {key[0]} on {key[1]}: {worst}", flush=True)
    if arguments.ops:
        print(table(errors))
    else:
        PAGE.write_text(TABLE.sub(table(errors), PAGE.read_text()))
    if misses:
        raise SystemExit(f"{misses} past the bound")


if __name__ == "__main__":
    main()
