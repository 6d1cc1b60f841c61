import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "kb", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kb")


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    monkeypatch.delenv("KB_DB", raising=False)
    monkeypatch.delenv("COLUMNS", raising=False)
