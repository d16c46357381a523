"""Takes real models of opset 23 to opset 13 and to a small list of ops, and times each in onnxruntime.

python benchmarks/opsets.py DIR [NAME ...] [--rounds N] [--one-thread]

DIR is what make_onnx_models.py wrote, and the method is that of onnx_models.py. At opset 13 a model may take
1.25 times the original's time. On the small target its values are checked, and its time is only reported.
"""

import sys
from math import inf
from pathlib import Path

from onnx_models import Case, Feeds, Session, main, random

SMALL_TARGET = Path(__file__).parents[1] / "tests" / "data" / "small-onnx-target.json"


def noise(original: Session) -> Feeds:
    (only,) = original.get_inputs()
    yield " x ".join(map(str, only.shape)), {only.name: random.standard_normal(only.shape, "float32")}


CASES = {
    f"{name}-{way}": Case(f"opset23/{name}.onnx", options, noise, max_time)
    for way, options, max_time in (
        ("13", ("--opset", "13"), 1.25),
        ("small", ("--target", str(SMALL_TARGET)), inf),
    )
    for name in ("resnet-50", "vit", "whisper-encoder")
}

if __name__ == "__main__":
    sys.exit(main(CASES, __doc__))
