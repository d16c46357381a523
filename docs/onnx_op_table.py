"""Prints docs/onnx-ops.md from the adapters' own signatures; `make docs` runs it."""

from itertools import groupby

from expanders.render import adapters, ops

INTRODUCTION = """\
# ONNX ops

The ops of a [model](onnx.md) that can be expanded. `make docs` generates this page from their signatures,
and `gkernel ops --onnx NAME` adds the values that each attr takes.

- Inputs bind by position. `?` marks an optional one, and `...` any number of them.
- An attr shows its default, or stands bare where it is required. An input that stands among the attrs must be
  a constant, or follow from sizes.
- A node with an input or an attr that is not listed is declined, unless the target keeps it.
- A standard op that is not listed gives way to its function body, if ONNX defines one."""


def main() -> None:
    print(INTRODUCTION)
    for domain, members in groupby(adapters.described(), key=lambda op: op["family"]):
        print(f"\n## {domain}\n\n| op | inputs | attrs | notes |\n|---|---|---|---|")
        for op in members:
            notes = op["description"].replace("|", r"\|")
            print(f"| {op['name']} | {adapters.inputs(op)} | {ops.attrs(op)} | {notes} |")


if __name__ == "__main__":
    main()
