"""Runs a command in a real sandbox: with each back end, as root and as an ordinary user."""

import os
import pickle
import pwd
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from stopgo.sandbox.launch import backend_named, start
from stopgo.sandbox.spec import Confinement, SandboxError
from support import ROOT

NPM = Path(__file__).parent / "node_modules/.bin"
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
DRIVER = """
import pickle, sys
sys.path.insert(0, sys.argv[1])
from stopgo.sandbox.launch import start
from stopgo.sandbox.spec import SandboxError
try:
    confined = start(*pickle.loads(bytes.fromhex(sys.argv[2])))
except SandboxError as error:
    print(error, file=sys.stderr)
    sys.exit(99)
sys.exit(confined.process.wait())
"""


@dataclass
class Ran:
    """The exit status and output of a confined command."""

    status: int
    out: str
    err: str


@dataclass
class Sandbox:
    """A scratch workspace, and a way to run shell scripts on it in a sandbox."""

    backend: str
    top: Path
    other_user: tuple[str, Path] | None
    """The interpreter and the copy of stopgo that `nobody` can reach."""

    @property
    def work(self):
        return self.top / "work"

    def file(self, name, text="sample"):
        """Relative to the workspace."""
        path = Path(os.path.normpath(self.work / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def confinement(self, **fields):
        return Confinement(self.work, self.backend, **fields)

    def run(self, script, confinement=None, **fields):
        request = confinement or self.confinement(**fields), ["sh", "-c", script]
        if not self.other_user:
            process = start(*request, **PIPES).process
            out, err = process.communicate(timeout=60)
            return Ran(process.returncode, out.decode(), err.decode())
        (python, library), nobody = self.other_user, pwd.getpwnam("nobody")
        for path in (self.top, *self.top.rglob("*")):
            os.lchown(path, nobody.pw_uid, nobody.pw_gid)
        command = [python, "-I", "-S", "-c", DRIVER, library, pickle.dumps(request).hex()]
        identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        done = subprocess.run(command, cwd="/", text=True, timeout=60, **identity, **PIPES)
        if done.returncode == 99:
            raise SandboxError(done.stderr)
        return Ran(done.returncode, done.stdout, done.stderr)


def as_nobody(*command):
    try:
        return subprocess.run(command, user="nobody", cwd="/", capture_output=True).returncode == 0
    except OSError:
        return False


@pytest.fixture(scope="session")
def for_nobody():
    recent = "import sys; assert sys.version_info >= (3, 11)"
    python = next((path for path in (sys.executable, "/usr/bin/python3") if as_nobody(path, "-c", recent)), None)
    if not python:
        pytest.skip("`nobody` can reach no Python 3.11")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        for package in ("core", "sandbox"):
            shutil.copytree(ROOT / "src/stopgo" / package, Path(folder, "stopgo", package))
        subprocess.run([python, "-m", "compileall", "-q", folder], check=True)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        yield python, Path(folder)


@pytest.fixture
def sandbox(request, monkeypatch):
    """Parametrize it indirectly with "backend/user". The default is bubblewrap, as whoever runs the tests."""
    backend, _, user = getattr(request, "param", "bubblewrap").partition("/")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{NPM}")
    if user == "root" and os.geteuid():
        pytest.skip("the tests are not run as root")
    other_user = request.getfixturevalue("for_nobody") if user == "user" and not os.geteuid() else None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        made = Sandbox(backend, Path(folder).resolve(), other_user)
        made.work.mkdir()
        try:
            program = backend_named(backend).find(made.confinement())
        except SandboxError as error:
            pytest.skip(str(error))
        if other_user and not as_nobody("test", "-x", program):
            pytest.skip(f"`nobody` cannot reach {program}")
        yield made
