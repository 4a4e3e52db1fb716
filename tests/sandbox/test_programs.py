"""An activated environment, and a development server, under `stopgo run`."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from sandbox.project import SECRET, confined, make_project, needs_git, sh
from stopgo.sandbox.programs import with_programs
from stopgo.sandbox.spec import Confinement
from support import STOPGO

SERVER = """
import http.server, sys, threading
server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""


@needs_git
@pytest.mark.slow
@pytest.mark.parametrize("place", ["project/.venv", "environments/one"])
def test_an_activated_environment_and_the_projects_programs_stay_on_the_path(tmp_path, monkeypatch, place):
    project = make_project(tmp_path, monkeypatch)
    venv = project.parent / place
    sh(project, f"{sys.executable} -m venv --without-pip {venv}; echo {SECRET} > {venv}/pip.conf")
    sh(project, "mkdir bin ../bin; printf '#!/bin/sh\\necho ours' > bin/tool; chmod +x bin/tool; touch ../bin/other")
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("PATH", f"{venv}/bin:{project}/bin:{project.parent}/bin:{os.environ['PATH']}")
    script = "python -c 'import ssl, sys; print(sys.prefix)'; echo $VIRTUAL_ENV; tool"
    done = confined(project, f"{script}; test ! -e ../bin; ls $VIRTUAL_ENV")
    assert done.stdout.split()[:3] == [str(venv), str(venv), "ours"], done.stderr
    assert ("pip.conf" in done.stdout) == venv.is_relative_to(project)


def test_a_link_in_the_workspace_grants_an_installed_python_and_nothing_else(tmp_path, monkeypatch):
    sh(tmp_path, "mkdir -p work/.venv/bin work/venv/bin base/bin base/lib/python3.12 other/bin other/lib")
    sh(tmp_path, "touch base/bin/python3.12 base/lib/python3.12/os.py other/bin/python other/pyvenv.cfg")
    sh(tmp_path, "ln -s $PWD/base/bin/python3.12 work/.venv/bin/python; ln -s $PWD/other/bin/python work/venv/bin")
    (tmp_path / "work/linked").symlink_to(tmp_path / "other")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "work/linked"))
    made = with_programs(Confinement(tmp_path / "work"))
    granted = {str(path.relative_to(tmp_path)) for path in made.read if path.is_relative_to(tmp_path)}
    assert granted == {"base/bin/python3.12", "base/lib", "base/lib64", "base/include"}
    assert "VIRTUAL_ENV" not in made.env


@needs_git
@pytest.mark.slow
@pytest.mark.parametrize(("backend", "is_taken"), [("bubblewrap", False), ("bubblewrap", True), ("gvisor", False)])
def test_the_user_reaches_a_server_inside(tmp_path, policy, backend, is_taken):
    (tmp_path / "work").mkdir()
    page = os.urandom(300_000)
    (tmp_path / "work/page").write_bytes(page)

    def get(port):
        connection = HTTPConnection("127.0.0.1", port, timeout=20)
        connection.request("GET", "/page")
        with connection.getresponse() as reply:
            return reply.read()

    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        if not is_taken:
            ours.close()
        folder = policy(toml=f'[sandbox]\nbackend = "{backend}"\nports = [{port}]')
        command = [*STOPGO, "run", "--policy", folder, "--", "python", "-c", SERVER, str(port)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, cwd=tmp_path / "work", text=True, **pipes) as running:
            outside = int(running.stderr.readline().rpartition("http://127.0.0.1:")[2])
            if not running.stdout.readline():
                said = running.stderr.read()
                assert "The sandbox needs" in said
                pytest.skip(said)
            assert (outside != port) == is_taken
            with ThreadPoolExecutor(4) as pool:
                assert list(pool.map(get, [outside] * 8)) == [page] * 8
            running.communicate("")
    assert running.returncode == 0
