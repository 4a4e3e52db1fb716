import fcntl
import gc
import json
import os
import subprocess
import sys
from functools import lru_cache

import cedarpy
import pytest
from hypothesis import HealthCheck, settings

# The tests start hundreds of processes, and without this each might compile stopgo again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Most tests of a file load the same rules. Cedar's answers depend on the arguments alone.
_validate = lru_cache(256)(cedarpy.validate_policies)
cedarpy.validate_policies = lambda rules, schema: _validate(rules, json.dumps(schema))
cedarpy.policies_to_json_str = lru_cache(1024)(cedarpy.policies_to_json_str)

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_collection_finish():
    """A worker holds every test and several frameworks, and would search them for garbage again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """Each test has a state folder of its own, and none of the caller's settings."""
    for name in [name for name in os.environ if name.startswith("STOPGO_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STOPGO_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(request, monkeypatch):
    """SQLite skips its fsyncs in the test's own process, but not in the tests of the ledger and of faults."""
    from stopgo.ledger.sqlite import Sqlite

    if {"ledger", "benchmarks"}.intersection(request.path.relative_to(request.config.rootpath).parts):
        return
    configure = Sqlite._configure

    def configure_without_fsync(database):
        configure(database)
        database._connection.execute("PRAGMA synchronous = OFF")

    monkeypatch.setattr(Sqlite, "_configure", configure_without_fsync)


@pytest.fixture(scope="session")
def cluster():
    from postgres_support import Cluster

    with Cluster(durable=False) as server:
        yield server


@pytest.fixture
def postgres(cluster, state, monkeypatch):
    """Makes an empty PostgreSQL database the state, and gives its URL."""
    monkeypatch.setenv("STOPGO_STATE", url := cluster.new_database())
    monkeypatch.setenv("STOPGO_LOCAL", str(state))
    yield url
    cluster.hang_up()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, state, caplog):
    """Runs a test on each kind of database."""
    yield request.getfixturevalue("postgres") if request.param == "postgres" else state
    assert not [record for record in caplog.get_records("call") if "out of order" in record.getMessage()]


@pytest.fixture
def policy(tmp_path):
    """Writes a policy folder: `policy(rules, toml=..., actions=..., tools=...)`."""
    from support import write_policy

    return lambda *args, name="policy", **kwargs: write_policy(tmp_path / name, *args, **kwargs)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """`stopgo demo --json`, played once for all the workers."""
    from support import stopgo

    shared = tmp_path_factory.getbasetemp()
    with open((shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "demo.json", "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (text := file.read()):
            done = stopgo("demo", "--json", env={"STOPGO_STATE": str(shared / "unused")})
            assert not (shared / "unused").exists(), "the demo keeps no state"
            file.write(text := json.dumps([done.args, done.returncode, done.stdout, done.stderr]))
    return subprocess.CompletedProcess(*json.loads(text))
