"""How fast the kernels run that MindSpore 2.0.0 and AKG build from our graphs and from its own.

  LIVE/bin/python kernel_time.py [CASE ...]        (the project must be installed in LIVE)

Each case is compiled three ways in one process: MindSpore's stock kernel, its expander's graph, and ours.
The three take turns, on one thread, and the shortest CPU time of each counts. The last lines give the
geometric mean of (original's time / ours), with the best case and without it: above 1, ours is faster.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from statistics import geometric_mean

ROWS, WIDTH, TURNS = 1024, 1024, 15
BIG, ROW, COLUMN, IMAGE, CHANNEL = (ROWS, WIDTH), (WIDTH,), (ROWS, 1), (16, 64, 32, 32), (64,)
# name: (op, its arguments, the inputs' shapes, dtype)
CASES = {
    "LayerNorm": ("LayerNorm", (1, 1, 1e-5), [BIG, ROW, ROW], "float32"),
    "LayerNormGrad": ("LayerNormGrad", (1, 1), [BIG, BIG, COLUMN, COLUMN, ROW], "float32"),
    "LogSoftmax": ("LogSoftmax", (), [BIG], "float32"),
    "LogSoftmaxGrad": ("LogSoftmaxGrad", (), [BIG, BIG], "float32"),
    "GeLUGrad": ("GeLUGrad", (), [BIG] * 3, "float32"),
    "TanhGrad": ("TanhGrad", (), [BIG] * 2, "float32"),
    "ReluGrad": ("ReluGrad", (), [BIG] * 2, "float32"),
    "MaximumGrad": ("MaximumGrad", (), [BIG] * 3, "float32"),
    "Erfc": ("Erfc", (), [BIG], "float32"),
    "SigmoidCrossEntropy": ("SigmoidCrossEntropyWithLogits", (), [BIG] * 2, "float32"),
    "SigmoidCrossEntropyGrad": ("SigmoidCrossEntropyWithLogitsGrad", (), [BIG] * 3, "float32"),
    "SoftmaxCrossEntropy": ("SoftmaxCrossEntropyWithLogits", (), [BIG] * 2, "float32"),
    "BiasAddGrad": ("BiasAddGrad", (), [BIG], "float32"),
    "BatchNorm": ("BatchNorm", (False,), [IMAGE] + [CHANNEL] * 4, "float32"),
}


def measure(name):
    import mindspore as ms
    import mindspore._extends.graph_kernel as gk
    import numpy as np
    from mindspore.ops import operations
    from mindspore.ops.operations import _grad_ops

    import expanders.mindspore

    op, arguments, shapes, dtype = CASES[name]
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU", runtime_num_threads=1)
    rng = np.random.default_rng(0)
    inputs = [
        ms.Tensor(
            np.abs(rng.normal(size=s)).astype(dtype)
            if len(s) == 1 or s == COLUMN
            else rng.normal(size=s).astype(dtype)
        )
        for s in shapes
    ]
    hooks = {"stock": None, "original": (gk.get_op_expander, gk.get_expander_op_list)}
    expanders.mindspore.install()
    hooks["ours"] = gk.get_op_expander, gk.get_expander_op_list
    nets, answered = {}, set()
    for side, hook in hooks.items():

        class Net(ms.nn.Cell):
            def __init__(self):
                super().__init__()
                self.op = (getattr(operations, op, None) or getattr(_grad_ops, op))(*arguments)
                self.first_only = op == "BatchNorm"

            def construct(self, *xs):
                return self.op(*xs)[0] if self.first_only else self.op(*xs)

        def expand(text, side=side, hook=hook):
            reply = hook[0](text)
            answered.update([side] if reply else [])
            return reply

        if hook:
            ms.set_context(enable_graph_kernel=True, graph_kernel_flags="--enable_expand_ops=" + op)
            gk.get_op_expander, gk.get_expander_op_list = expand, hook[1]
        nets[side] = Net()
        nets[side](*inputs)
    best = dict.fromkeys(nets, math.inf)
    for _ in range(TURNS):
        for side, net in nets.items():
            start = time.process_time()
            net(*inputs)
            best[side] = min(best[side], time.process_time() - start)
    print("RESULT", json.dumps(best if len(answered) == 2 else None))


def main():
    if sys.argv[1:2] == ["--child"]:
        measure(sys.argv[2])
        return
    env = dict(
        os.environ,
        OMP_NUM_THREADS="1",
        PATH=os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
    )
    ratios = {}
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as work:
            done = subprocess.run(
                [sys.executable, os.path.abspath(__file__), "--child", name],
                cwd=work,
                env=env,
                text=True,
                capture_output=True,
                timeout=600,
            )
        found = [json.loads(line[7:]) for line in done.stdout.splitlines() if line.startswith("RESULT ")]
        if not (found and found[0]):
            print(
                f"{name:26} " + ("one side did not expand it" if found else "failed: " + done.stderr[-200:]),
                flush=True,
            )
            continue
        ratios[name] = found[0]["original"] / found[0]["ours"]
        print(
            f"{name:26}",
            *(f"{side} {t * 1e3:7.2f} ms " for side, t in found[0].items()),
            f"{ratios[name]:.2f}x",
            flush=True,
        )
    mean, best = geometric_mean(ratios.values()), max(ratios, key=ratios.get)
    print(f"{mean:.2f}x the original over {len(ratios)} kernels; the worst is {min(ratios.values()):.2f}x")
    if others := [ratio for name, ratio in ratios.items() if name != best]:
        print(f"{geometric_mean(others):.2f}x without the best, {best}")


if __name__ == "__main__":
    main()
