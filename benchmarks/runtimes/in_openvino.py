"""pip install openvino"""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino

VERSION = openvino.get_version().split("-")[0]
# By default it computes in bfloat16 where it can, and rounds the activations of a quantized product.
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
core = openvino.Core()


def run(path, feed):
    model = core.compile_model(core.read_model(path), "CPU", SETTINGS)
    given = list(feed.values())
    if len(model.inputs) < len(feed):
        # It drops an input that no node reads.
        given = {each: feed[min(each.get_names() & feed.keys())] for each in model.inputs}
    return list(model(given).to_tuple())
