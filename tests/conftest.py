import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Rebuilding the editable install wipes numba's usual cache folder.
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parent.parent / ".numba_cache"))

settings.register_profile(
    "kb", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kb")


@pytest.fixture(autouse=True)
def no_outside_store(monkeypatch):
    monkeypatch.delenv("KB_DB", raising=False)
