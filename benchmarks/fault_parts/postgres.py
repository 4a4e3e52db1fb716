"""A private PostgreSQL server as the state. It is killed, restarted, made read-only and frozen, under load."""

from contextlib import contextmanager

from fault_parts.load import Load
from fault_parts.scenario import NotRun
from postgres_support import Cluster, why_not
from stopgo.ledger.state import URL_FILE


def use_postgres(scenario):
    """Start a server that lasts as long as the scenario, and keep the ledger in it."""
    if why := why_not():
        raise NotRun(why)
    server = scenario.enter_context(Cluster())
    scenario.url = server.new_database()
    (scenario.state / URL_FILE).write_text(scenario.url)
    return server


def kill_server(scenario, kills):
    """SIGKILL for every process of the server, which loses any commit that it had only in memory."""
    server = use_postgres(scenario)
    scenario.outcomes_may_fail = True
    with Load(scenario, think_seconds=0.001) as load:
        while scenario.counts["kills"] < kills:
            load.resume()
            load.settle()
            with server.frozen():  # So that no call ends between the look and the kill.
                in_flight = load.in_flight.copy()
                server.kill()
            scenario.cut += in_flight
            scenario.count("kills" if in_flight else "more came too late")
            load.pause()  # Calls that fail while the server recovers would only slow it. `outages` has those.
            server.start()
            load.recover()
        load.finish()


def outages(scenario):
    server = use_postgres(scenario)
    scenario.outcomes_may_fail = True
    rounds = [("restarts", _stopped), ("kills of the server", _killed), ("times read-only", _read_only)]
    if not scenario.quick:
        rounds = [*rounds * 5, ("freeze", Cluster.frozen)]
    with Load(scenario) as load:
        load.resume()
        for name, fault in rounds:
            load.settle()
            with fault(server):
                scenario.count(name)
                load.await_answers("failed", [load.gateways[1], load.hook])
            load.recover()
        load.finish()


@contextmanager
def _stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def _killed(server):
    server.kill()
    try:
        yield
    finally:
        server.start()


@contextmanager
def _read_only(server):
    """As after a failover to a standby."""
    server.sql("ALTER SYSTEM SET default_transaction_read_only = on")
    server.sql("SELECT pg_reload_conf()")
    yield
    server.sql("ALTER SYSTEM RESET default_transaction_read_only")
    server.sql("SELECT pg_reload_conf()")
