"""pip install opencv-python-headless onnx"""

import cv2
import onnx

VERSION = cv2.__version__


def run(path, feed):
    net = cv2.dnn.readNetFromONNX(path)
    for name, array in feed.items():
        # Otherwise the last of three axes is taken for an image's channels.
        net.setInput(cv2.Mat(array, wrap_channels=False), name)
    return list(net.forward([each.name for each in onnx.load(path, load_external_data=False).graph.output]))
