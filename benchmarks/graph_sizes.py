"""Prints the table in docs/graph-sizes.md: our graphs beside MindSpore's, on each op's first right case."""

import json
from pathlib import Path

import expanders

SHARED = Path(__file__).resolve().parent.parent.parent / "shared"
UNCOUNTED = ("Cast", "Reshape", "ExpandDims", "BroadcastTo")


def rows(path: Path) -> "list[dict]":
    return [json.loads(line) for line in path.read_text().splitlines()]


def main() -> None:
    cases = {case["id"]: case for path in SHARED.glob("conformance/*.jsonl") for case in rows(path)}
    right = [row for row in rows(SHARED / "original" / "replies.jsonl") if row["verdict"] == "right"]
    first = {cases[row["id"]]["op"]: row for row in reversed(right)}
    print("| op | release | its primitives | ours | its reductions | ours |\n|---|---|--:|--:|--:|--:|")
    table = []
    for op, row in sorted(first.items()):
        names = [each["name"] for each in expanders.expand(cases[row["id"]]["request"]).dump()["op_desc"]]
        primitives = sum(name not in UNCOUNTED for name in names)
        reductions = sum(name.startswith(("Reduce", "Arg")) for name in names)
        table.append((row["primitives"], primitives, row["reductions"], reductions))
        print(f"| {op} | {row['release']} | {' | '.join(map(str, table[-1]))} |")
    totals = [sum(column) for column in zip(*table)]
    print(
        f"| **{len(table)} ops: {totals[1] / totals[0]:.3f}** | | {' | '.join(f'**{n}**' for n in totals)} |"
    )


if __name__ == "__main__":
    main()
