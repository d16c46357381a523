"""Drive MindSpore 2.0.0's real graph-kernel pass on CPU and record what it asks the expander.

  VENV/bin/python drive.py [--list] [--all] [--out DIR] [-j N] [CASE ...]

Each case runs in its own process (a bad reply can abort the caller): once with graph kernel
off, once on, then the results are compared.  DIR gets captured.jsonl, results.json and logs.

EXPANDER_HOOK  1: call expanders.mindspore.install() first, so that this project answers in process.
EXPANDER_CMD   command that reads one request on stdin and prints the reply (empty = decline).
               Exit 3 is a decline too; any other failure fails the case.  Unset: the original.
EXPANDER_OPS   space-separated names to answer get_expander_op_list with (default: original's).
               Needed, with MS_DEV_PYEXPANDER=1, to be asked about ops that C++ expands itself.
Exit status: 0 when every case's verdict is "match", else 1.  Declining everything also matches:
check "expanded" and "kernels" (fused kernels built by AKG) against baseline.json.
"""

import argparse
import glob
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cases import CASES, KNOWN_BAD


def hook(path):
    import mindspore._extends.graph_kernel as gk  # C++ reads attributes of the package, not of .expander

    if os.environ.get("EXPANDER_HOOK"):
        import expanders.mindspore

        expanders.mindspore.install()
    original, cmd = gk.get_op_expander, os.environ.get("EXPANDER_CMD")

    def recording(text):
        row = {"raw": text}
        try:
            if cmd:
                p = subprocess.run(shlex.split(cmd), input=text, text=True, capture_output=True)
                row["reply"] = p.stdout.strip() if p.returncode == 0 else ""
                if p.returncode not in (0, 3):
                    row["cmd_failed"] = [p.returncode, p.stderr[-300:]]
            else:
                row["reply"] = original(text)
            return row["reply"]
        except Exception as e:
            row["raised"] = repr(e)
            raise
        finally:
            with open(path, "a") as f:
                f.write(json.dumps(row) + "\n")

    gk.get_op_expander = recording
    if "EXPANDER_OPS" in os.environ:
        gk.get_expander_op_list = lambda: os.environ["EXPANDER_OPS"]


def flat(x):
    if isinstance(x, (tuple, list)):
        return [a for y in x for a in flat(y)]
    return [x.asnumpy().copy()]


def child(name):
    import mindspore as ms
    import numpy as np

    build, opts = CASES[name]
    ms.set_context(mode=ms.PYNATIVE_MODE if opts.get("pynative") else ms.GRAPH_MODE, device_target="CPU")
    hook(os.path.abspath("calls.jsonl"))

    def once():
        np.random.seed(0)
        ms.set_seed(0)
        return flat(build())

    try:
        off = once()
    except Exception as e:
        Path("result.json").write_text(
            json.dumps({"verdict": "baseline_error", "error": " ".join(str(e).split())[:300]})
        )
        return
    res = {
        "calls_while_off": len(Path("calls.jsonl").read_text().splitlines())
        if os.path.exists("calls.jsonl")
        else 0
    }
    ms.set_context(
        enable_graph_kernel=True,
        graph_kernel_flags="--enable_expand_ops={} {}".format(opts["ops"], os.environ.get("GK_FLAGS", "")),
    )
    try:
        on = once()
        ok, worst = len(on) == len(off), 0.0
        for a, b in zip(off, on):
            if a.shape != b.shape or a.dtype != b.dtype:
                ok, res["shape_or_dtype"] = False, f"{a.shape} {a.dtype} vs {b.shape} {b.dtype}"
            elif not opts.get("random"):
                tol = opts.get("tol", 2e-2 if a.dtype == np.float16 else 1e-3)
                a, b = a.astype(np.complex128), b.astype(np.complex128)
                ok = ok and bool(np.allclose(a, b, rtol=tol, atol=tol / 10, equal_nan=True))
                worst = max(worst, float(np.nan_to_num(np.abs(a - b), nan=np.inf).max()))
        res.update(verdict="match" if ok else "MISMATCH", max_abs_diff=worst)
    except Exception as e:
        res.update(verdict="error", error=" ".join(str(e).split())[:400])
    Path("result.json").write_text(json.dumps(res))


def run_case(name, work, env=None, entry=None):
    shutil.rmtree(work, ignore_errors=True)  # no kernel cache from an earlier run
    os.makedirs(work)
    env = dict(os.environ, **(env or {}))
    env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + env["PATH"]  # AKG starts "python"
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    env.update(CASES[name][1].get("env", {}))
    t = time.time()
    with open(work + "/log.txt", "w") as log:
        rc = subprocess.run(
            [
                "timeout",
                "-k",
                "5",
                "240",
                sys.executable,
                entry or os.path.abspath(__file__),
                "--child",
                name,
            ],
            cwd=work,
            env=env,
            stdout=log,
            stderr=log,
        ).returncode
    res = (
        json.loads(Path(work, "result.json").read_text())
        if os.path.exists(work + "/result.json")
        else {"verdict": "crash"}
    )
    calls = (
        list(map(json.loads, Path(work, "calls.jsonl").read_text().splitlines()))
        if os.path.exists(work + "/calls.jsonl")
        else []
    )
    res.update(
        rc=rc,
        seconds=round(time.time() - t, 1),
        calls=len(calls),
        expanded=sorted({json.loads(c["raw"])["name"] for c in calls if c.get("reply")}),
        declined=sorted({json.loads(c["raw"])["name"] for c in calls if not c.get("reply")}),
        kernels=len(glob.glob(work + "/akg_kernel_meta/*.so")),
    )
    if res["verdict"] == "match" and "Akg decode json to graph failed" in Path(work, "log.txt").read_text(
        errors="replace"
    ):
        res["verdict"] = "reply_rejected"  # C++ kept the stock kernel, so equal results prove nothing
    if any("cmd_failed" in c for c in calls):
        res["verdict"] = "cmd_failed"
        res["cmd_failed"] = [c["cmd_failed"] for c in calls if "cmd_failed" in c]
    return res, calls


def main():
    ap = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    ap.add_argument("cases", nargs="*")
    ap.add_argument("--child", help=argparse.SUPPRESS)
    ap.add_argument("--list", action="store_true")
    ap.add_argument("--all", action="store_true", help="also run the cases the original fails")
    ap.add_argument("--out", default=os.path.join(tempfile.gettempdir(), "live-mindspore"))
    ap.add_argument("-j", type=int, default=2)
    a = ap.parse_args()
    if a.child:
        return child(a.child)
    if a.list:
        return print("\n".join(CASES))
    out, results, rows = os.path.abspath(a.out), {}, {}
    names = a.cases or [n for n in CASES if a.all or n not in KNOWN_BAD]
    with ThreadPoolExecutor(a.j) as pool:
        for name, (res, calls) in zip(names, pool.map(lambda n: run_case(n, os.path.join(out, n)), names)):
            results[name] = res
            print(name, json.dumps(res), flush=True)
            for c in calls:
                if "reply" in c:
                    rows[c["raw"]] = {
                        "request": json.loads(c["raw"]),
                        "reply": c["reply"] and json.loads(c["reply"]),
                    }
    Path(out, "results.json").write_text(json.dumps(results, indent=1))
    with open(out + "/captured.jsonl", "w") as f:
        f.writelines(json.dumps(r) + "\n" for r in rows.values())
    return int(any(r["verdict"] != "match" for r in results.values()))


if __name__ == "__main__":
    sys.exit(main())
