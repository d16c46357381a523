"""Runs our graph for each op's first case through the real AKG compiler, and checks the values.

python benchmarks/akg_values.py AKG_PYTHON [--all]

AKG_PYTHON is the interpreter of an environment with MindSpore 2.10 (see docs/mindspore.md).
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import expanders

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.networks.support import CASES as NETWORK_CASES
from tests.support import CASES, assert_meets_case, case_inputs


def write_job(folder: Path, case: "dict[str, Any]") -> "dict[str, str]":
    job = {key: str(folder / f"{case['id']}.{key}") for key in ("graph", "inputs", "outputs")}
    job.update(inputs=job["inputs"] + ".npz", outputs=job["outputs"] + ".npz")
    graph = expanders.expand(case["request"]).dump()
    # AKG builds a kernel in another way if its name holds this word. MindSpore names kernels afresh.
    graph["op"] = graph["op"].replace("Concat", "Join")
    Path(job["graph"]).write_text(json.dumps(graph))
    np.savez(job["inputs"], *case_inputs(case))
    return job


def verdict(case: "dict[str, Any]", job: "dict[str, str]", status: "dict[str, Any]") -> str:
    if not status["ok"]:
        return f"not lowered: {status['error']}"
    results, inputs = np.load(job["outputs"]), case_inputs(case)
    outputs = [results[f"out_{position}"] for position in range(len(case["outputs"]))]
    # The tool saves only the inputs whose bytes changed.
    writes = {int(at): inputs[int(at)] for at in case.get("writes", {})}
    writes.update(
        {int(name[len("after_t") :]): results[name] for name in results if name.startswith("after_")}
    )
    try:
        assert_meets_case(case, outputs, writes)
    except AssertionError as error:
        return "WRONG: " + " ".join(str(error).split())[:300]
    return "right"


def verdicts_of(akg_python: str, cases: "list[dict[str, Any]]") -> "dict[str, str]":
    with tempfile.TemporaryDirectory() as folder:
        jobs = [write_job(Path(folder), case) for case in cases]
        batch = Path(folder, "jobs.jsonl")
        batch.write_text("".join(json.dumps(job) + "\n" for job in jobs))
        command = [akg_python, str(Path(__file__).with_name("akg_run.py")), "--batch", str(batch)]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        statuses = [json.loads(line) for line in lines if line.startswith("{")]
        return {case["id"]: verdict(case, job, status) for case, job, status in zip(cases, jobs, statuses)}


def is_runnable(case: "dict[str, Any]") -> bool:
    return not case.get("default_target_declines") and "bfloat16" not in json.dumps(case["request"])


def main(akg_python: str, every_case: bool) -> int:
    failed = False
    for title, group in (("conformance", CASES), ("networks", NETWORK_CASES)):
        cases = [
            case for case in filter(is_runnable, group.values()) if every_case or case["id"].endswith("-0")
        ]
        verdicts = verdicts_of(akg_python, cases)
        for name, result in verdicts.items():
            if result != "right":
                print(name, result)
        print(f"{title}: {list(verdicts.values()).count('right')} of {len(cases)} right", flush=True)
        failed |= len(verdicts) < len(cases) or any(each.startswith("WRONG") for each in verdicts.values())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], "--all" in sys.argv[2:]))
