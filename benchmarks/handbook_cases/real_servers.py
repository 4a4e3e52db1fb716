"""Runs HANDBOOK.md's own programs with no network, and with their files at the paths that they expect.

The benchmark's Python runs this file, as `serve.py` in a copy of the `servers` folder:

    serve.py NAME SERVICES     one of the benchmark's servers, on stdio
    serve.py syntara           the stand-in for its shell and file tools, which the gateway stages
    serve.py verify SERVICES   the task's verifiers, from the `tests` folder beside SERVICES
"""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = {
    "google_calendar": "google_calendar",
    "google_mail": "google_mail",
    "jira": "jira_mock",
    "slack": "slack_mock",
}
SYSTEM_FOLDERS = ["/bin", "/etc", "/lib", "/lib64", "/usr"]


def exec_sandboxed(arguments: list[str], *, read: dict[str, Path], write: dict[str, Path]) -> None:
    """Replaces this process with a Python that sees only these folders and the system's."""
    command = [shutil.which("bwrap") or sys.exit("bubblewrap is not installed.")]
    command += ["--unshare-net", "--die-with-parent", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/logs"]
    for folder in [*SYSTEM_FOLDERS, sys.base_prefix, sys.prefix, str(HERE)]:
        command += ["--ro-bind-try", folder, folder]
    for flag, mounts in (("--ro-bind", read), ("--bind", write)):
        for target, source in mounts.items():
            command += [flag, str(source), target]
    command += ["--chdir", "/workdir", sys.executable, *arguments]
    # Nothing is inherited, since a PORT would make a server listen for HTTP.
    env = {"HOME": "/tmp", "INPUTDIR": "/data", "OUTPUTDIR": "/data", "FASTMCP_CHECK_FOR_UPDATES": "off"}
    os.execve(command[0], command, env)


def serve(name: str) -> None:
    """The servers also have tools that replace their whole state, which the benchmark does not offer to an agent."""
    offered = [tool["name"].partition("__") for tool in json.loads((HERE / "tools.json").read_bytes())["tools"]]
    sys.path.remove(str(HERE))  # Two of the stand-ins here have the names of the real packages.
    server = importlib.import_module(f"{PACKAGES[name]}.server").mcp
    server.enable(names={tool for owner, _, tool in offered if owner == name}, only=True)
    del sys.argv[1:]
    importlib.import_module(PACKAGES[name]).main()


def main(what: str, argument: str = "") -> None:
    services = Path(argument)
    workspace = services.parent / "workspace"
    if what == "syntara":
        # A recorded script that calls `python3` needs the benchmark's libraries.
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        importlib.import_module("stand_in").main(what)
    elif what == "verify":
        read = {"/workdir": workspace, "/data": services}
        exec_sandboxed(["/tests/sop_verifier.py"], read=read, write={"/tests": services.parent / "tests"})
    elif what == "sandboxed":
        serve(argument)
    else:
        (services / what).mkdir(exist_ok=True)
        write = {"/workdir": workspace, "/data": services / what}
        exec_sandboxed([str(HERE / "serve.py"), "sandboxed", what], read={}, write=write)


if __name__ == "__main__":
    main(*sys.argv[1:])
