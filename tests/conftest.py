import os

import pytest
from hypothesis import HealthCheck, settings

# The tests start hundreds of processes, and without this each might compile stopgo again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """Each test has a state folder of its own, and none of the caller's settings."""
    for name in [name for name in os.environ if name.startswith("STOPGO_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STOPGO_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def policy(tmp_path):
    """Writes a policy folder: `policy(rules, toml=..., actions=..., tools=...)`."""
    from support import write_policy

    return lambda *args, name="policy", **kwargs: write_policy(tmp_path / name, *args, **kwargs)
