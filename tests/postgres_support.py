"""A private PostgreSQL cluster in a scratch folder, on a loopback port of its own, with a password."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

PASSWORD = "pw-of-the-test-cluster"


def programs():
    """The folder of the server's programs, if it is installed."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).resolve().parent


def why_not():
    if not programs() or not find_spec("psycopg"):
        return "needs PostgreSQL's server and psycopg, which .ci/run installs"
    return None


class Cluster:
    """`with Cluster() as server: url = server.new_database()`.

    One that is not `durable` is quicker. It survives a kill, but would not survive a power cut.
    """

    def __init__(self, *, durable=True):
        self._durable = durable
        if why := why_not():
            pytest.fail(why) if os.environ.get("REQUIRE_POSTGRES") else pytest.skip(why)
        self.folder, self._process, self._user = Path(tempfile.mkdtemp(prefix="stopgo-pg-")), None, {}
        if os.getuid() == 0:  # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def __enter__(self):
        try:
            (self.folder / "password").write_text(PASSWORD)
            (self.folder / "password").chmod(0o644)
            options = "-D data -U stopgo -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
            command = [programs() / "initdb", *options.split()]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self._user)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://stopgo:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"d{secrets.token_hex(6)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True, connect_timeout=5) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def hang_up(self):
        """End every client's connection."""
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        self.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")

    def start(self):
        import psycopg

        command = [programs() / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        if not self._durable:
            command += ["-c", "fsync=off", "-c", "full_page_writes=off", "-c", "autovacuum=off"]
        deadline = time.monotonic() + 60
        while True:
            # After a kill, a new server gives up for as long as a process of the old one is left.
            if self._process is None or self._process.poll() is not None:
                with open(self.folder / "log", "ab") as log:
                    self._process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._user)
            with suppress(psycopg.OperationalError):
                self.sql("SELECT 1")
                return
            assert time.monotonic() < deadline, self.log
            time.sleep(0.05)

    def stop(self, how=signal.SIGINT):
        if self._process:
            self._process.send_signal(how)
            self._process.wait(60)
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    def kill(self):
        """As a crash would. `start` then recovers from the write-ahead log."""
        self._signal(self._freeze(), signal.SIGKILL)
        self._process.wait(60)
        self._process = None

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and it answers nothing."""
        processes = self._freeze()
        try:
            yield
        finally:
            self._signal(processes, signal.SIGCONT)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def _freeze(self):
        self._process.send_signal(signal.SIGSTOP)  # First, so that it starts no more children.
        listed = subprocess.run(["pgrep", "-P", str(self._process.pid)], capture_output=True, text=True).stdout
        processes = [self._process.pid, *map(int, listed.split())]
        self._signal(processes, signal.SIGSTOP)
        return processes

    def _signal(self, processes, number):
        for process in processes:
            with suppress(ProcessLookupError):
                os.kill(process, number)
