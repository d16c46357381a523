"""Prints docs/primitives.md from the primitives' own declarations; `make docs` runs it."""

from expanders import primitives as p
from expanders.ir.tensor import BUILT_IN
from expanders.render import ops, primitives

INTRODUCTION = """\
# Primitives

What a [back end](back-end.md) must compute for each primitive that it lists. `make docs` generates this page
from their declarations, and `gkernel ops NAME` shows one.

- Tensors are in row-major order, and a scalar has shape `[1]`. An operand may be a constant: one number.
- Operands have one dtype, apart from indices and conditions. So has the result, unless its meaning says
  otherwise.
- Floats follow IEEE 754. Results are rounded to nearest, a function's within a few ULP, and NaN is passed on.
- An axis may be negative, and then counts from the last.
- An attr shows its default, or stands bare where it is required. A graph that we write states every attr.
- "Lowered" says whether we have a rule that gives the primitive to a target that lacks it.

| primitive | dtypes | attrs | meaning | lowered |
|---|---|---|---|---|"""


def main() -> None:
    print(INTRODUCTION)
    for name in sorted(name for name, each in BUILT_IN.items() if each is not p.Fill):
        described = primitives.describe(BUILT_IN[name])
        inputs = described["inputs"]
        cells = (
            f"{name}({', '.join(map(ops.input_name, inputs))})",
            "; ".join(dict.fromkeys(map(primitives.dtypes_of, inputs))),
            ", ".join(map(ops.attr_name, described["attrs"])),
            described["description"].replace("|", r"\|"),
            "yes" if described["lowering_rules"] else "no",
        )
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
