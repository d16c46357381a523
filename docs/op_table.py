"""Prints docs/ops.md from the ops' own signatures; `make docs` runs it."""

from itertools import groupby

from expanders.expansion import catalogue
from expanders.render import ops

INTRODUCTION = """\
# Ops

`make docs` generates this page from the ops' signatures. `gkernel ops NAME` adds each input's dtypes and each
attr's range.

- `?` marks an optional input, `...` any number of them, and `'` an updated value.
- An attr shows its default, or stands bare where it is required. An empty or null axis list means every axis.
- The channel axis is 1, or the last where the first input's format, `format` or `data_format` is NHWC.
- A float result has the first input's dtype, and a written one its target's. `gkernel ops NAME` shows the
  exceptions, and `output_desc` overrides the precision of any.
- A loss's `reduction` is sum, mean or none, or their codes 0, 1 and 2.
- A pool's `padding` must be less than its `kernel_size`, and the window must fit the padded input. Its graph
  grows with the logarithm of the window. A convolution that is lowered grows with its taps, and is declined
  past 4,096 of them.
- The `akg` target leaves products to the compiler. It declines a MatMul or BatchMatMul unless the inner size
  is 1, and a Conv2D unless it is NHWC, in one group, not dilated, and either float16 or 1x1 at stride 1."""


def main() -> None:
    print(INTRODUCTION)
    described = sorted(map(ops.describe, catalogue.cells()), key=lambda op: op["family"])
    for family, members in groupby(described, key=lambda op: op["family"]):
        print(f"\n## {family}\n\n| op | tensors | attrs | meaning |\n|---|---|---|---|")
        for op in members:
            print(f"| {op['name']} | {ops.tensors(op)} | {ops.attrs(op)} | {op['description']} |")


if __name__ == "__main__":
    main()
