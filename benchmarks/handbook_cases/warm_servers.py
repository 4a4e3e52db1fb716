"""Starts the benchmark's servers cheaply. It runs as `serve.py`, beside real_servers.py:

serve.py listen NAME SERVICES   imports a server once, and forks it for each client of the socket on stdin
serve.py NAME SERVICES          hands its own stdio to such a fork
serve.py syntara                the shell and file tools, which copy in the files of the call in `next.json`
"""

import gc
import importlib
import json
import os
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
STDIO = [0, 1, 2]


def fork_for_each_client(name: str) -> None:
    real = importlib.import_module("real_servers")
    sys.path.remove(str(HERE))  # Two of the stand-ins here have the names of the real packages.
    importlib.import_module(f"{real.PACKAGES[name]}.server")
    sys.path.append(str(HERE))
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=os.dup(0))
    while True:
        with listener.accept()[0] as client:
            if os.fork():
                continue
            for target, given in enumerate(socket.recv_fds(client, 1, len(STDIO))[1]):
                os.dup2(given, target)
                os.close(given)
            # The old objects remember what kind of file they were opened on.
            sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
            real.serve(name)
            os._exit(0)


def hand_over(name: str) -> None:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(str(HERE.parent / f"{name}.socket"))
        socket.send_fds(server, [b"."], STDIO)
        server.recv(1)  # This returns when the fork has ended.


def serve_files() -> None:
    stand_in = importlib.import_module("stand_in")
    run = stand_in.call

    def call(service: Any, tool: dict[str, Any], arguments: dict[str, Any]) -> Any:
        planned = json.loads((HERE / "next.json").read_bytes())
        if planned.get("arguments") != arguments:
            return run(service, tool, arguments)
        shutil.copytree(HERE / "next", "/workdir", copy_function=shutil.copyfile, dirs_exist_ok=True)
        for name in planned["removed"]:
            Path("/workdir", name).unlink(missing_ok=True)
        service.recorded = lambda: planned["result"]
        return run(service, tool | {"name": "recorded"}, {})

    stand_in.call = call
    os.environ.setdefault("PATH", os.defpath)
    importlib.import_module("real_servers").main("syntara")


def main(what: str, *arguments: str) -> None:
    if what == "syntara":
        serve_files()
    elif what == "forking":
        fork_for_each_client(*arguments)
    elif what == "verify":
        importlib.import_module("real_servers").main(what, *arguments)
    elif what == "listen":
        name, services = arguments[0], Path(arguments[1])
        write = {"/workdir": services.parent / "workspace"}
        if name == "syntara":
            command = ["syntara"]
        else:
            command, write["/data"] = ["forking", name], services / name
        real = importlib.import_module("real_servers")
        real.exec_sandboxed([str(HERE / "serve.py"), *command], read={}, write=write)
    else:
        hand_over(what)


if __name__ == "__main__":
    main(*sys.argv[1:])
