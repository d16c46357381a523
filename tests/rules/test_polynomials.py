"""The tables are what the script fits, and cost nothing until a rule needs them."""

import runpy
import subprocess
import sys

from ..support import ROOT


def test_the_coefficients_are_what_the_script_writes():
    script = runpy.run_path(str(ROOT / "benchmarks" / "fit_polynomials.py"))
    assert script["source"]() == script["TABLES"].read_text()


def test_declaring_the_primitives_reads_no_table():
    program = "import sys, expanders.primitives; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    ).stdout.split()
    assert "expanders.primitives.elementary" in modules
    assert "expanders.primitives.coefficients" not in modules
