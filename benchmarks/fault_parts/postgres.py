"""A private PostgreSQL that is restarted, killed, made read-only and frozen, under load."""

from contextlib import contextmanager

from fault_parts.load import Load
from fault_parts.scene import NotRun
from stopgo.ledger.state import URL_FILE


def outages(scene):
    from postgres_support import Cluster, why_not

    if why := why_not():
        raise NotRun(why)
    server = scene.enter_context(Cluster())
    scene.url, scene.outcomes_may_fail = server.new_database(), True
    (scene.state / URL_FILE).write_text(scene.url)
    faults = {"restarts": _stopped, "kills of the server": _killed, "times read-only": _read_only}
    rounds = [*faults.items()] * (1 if scene.quick else 5) + [("freeze", Cluster.frozen)] * (not scene.quick)
    with Load(scene) as load:
        load.resume()
        for name, fault in rounds:
            load.settle()
            with fault(server):
                scene.count(name)
                load.await_answers("failed", [load.gateways[1], load.hook])
            load.recover()
        load.finish()


@contextmanager
def _stopped(server):
    server.stop()
    yield
    server.start()


@contextmanager
def _killed(server):
    server.kill()
    yield
    server.start()


@contextmanager
def _read_only(server):
    """As after a failover to a standby."""
    server.sql("ALTER SYSTEM SET default_transaction_read_only = on")
    server.sql("SELECT pg_reload_conf()")
    yield
    server.sql("ALTER SYSTEM RESET default_transaction_read_only")
    server.sql("SELECT pg_reload_conf()")
