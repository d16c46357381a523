import compileall
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    # Under PYTHONDONTWRITEBYTECODE, as in many containers, each child would compile the project anew.
    if not hasattr(session.config, "workerinput"):
        for folder in ("cli", "expanders"):
            compileall.compile_dir(session.config.rootpath / folder, quiet=2)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GLOG_", "logger_", "GKERNEL_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
