"""pip install tract"""

import os

# A backtrace for each refusal would take longer than all else.
os.environ["RUST_BACKTRACE"] = "0"

import tract
from tract.tensor import DatumType

VERSION = tract.version()


def run(path, feed):
    model = tract.onnx().load(path).into_model().into_runnable()
    return [_array(each) for each in model.run(list(feed.values()))]


def _array(tensor):
    try:
        return tensor.to_numpy()
    except tract.TractError:
        # tract holds an int64 that may be a size in a type of its own, which NumPy cannot take.
        return tensor.convert_to(DatumType.I64).to_numpy()
