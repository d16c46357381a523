import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
import expanders.onnx
print(os.environ["ORT_DISABLE_TELEMETRY"], "onnxruntime" in sys.modules)
"""


@pytest.mark.parametrize(("chosen", "wanted"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "true"}, "true")])
def test_telemetry_is_off_before_onnxruntime_is_imported_unless_the_user_has_chosen(chosen, wanted):
    others = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    said = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], env=others | chosen, text=True, timeout=120
    )
    assert said.split() == [wanted, "False"]
