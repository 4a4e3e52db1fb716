"""One scratch folder, with the benchmark's servers kept warm, in which runs are repeated many times."""

import json
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from handbook_cases.cases import Json
from handbook_cases.gateway import HERE, Answer, Gateway, copy_files
from handbook_cases.real_servers import PACKAGES
from handbook_cases.trials import Benchmark, lay_out_servers

STAGED = "syntara"
Files = dict[str, bytes | None]
"""What a call wrote, by path in the workspace. None is a file that it removed."""


class Bench:
    """The folder, which holds one task at a time."""

    def __init__(self, root: Path, benchmark: Benchmark) -> None:
        self.root, self.benchmark = root, benchmark
        self.workspace = root / "workspace"

    def reset(self, task: str) -> None:
        """The folders themselves stay, since the warm servers have them mounted."""
        source = self.benchmark.tasks / task
        if not source.is_dir():
            raise RuntimeError(f"{source} is missing. Give the benchmark's `tasks` folder with --tasks.")
        for folder in (self.workspace, *(self.root / "services").iterdir()):
            for path in folder.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name in ("state", "tests"):
            shutil.rmtree(self.root / name, ignore_errors=True)
        copy_files(source / "environment/initial_workspace", self.workspace)
        copy_files(source / "environment/initial_external_services", self.root / "services")
        copy_files(source / "tests", self.root / "tests")
        (self.root / "servers/next.json").write_text("{}")

    def plan(self, call: Json, files: Files) -> None:
        """Makes this staged call write `files` and give its recorded result, in place of running its script."""
        folder = self.root / "servers/next"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        write_files(folder, files)
        try:
            result = json.loads(call["result"])
        except ValueError:  # The recording has cut it short.
            result = {"stdout": call["result"], "stderr": "", "returncode": 0}
        removed = [name for name, data in files.items() if data is None]
        planned = {"arguments": call["arguments"], "result": result, "removed": removed}
        (self.root / "servers/next.json").write_text(json.dumps(planned))

    def command(self, *arguments: str) -> list[str | Path]:
        return [self.benchmark.python, self.root / "servers/serve.py", *arguments, self.root / "services"]


class Unguarded(ExitStack):
    """Calls the servers with no gateway, and so under no policy. Each starts at its first call."""

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench = bench
        self._clients: dict[str, Gateway] = {}

    def call(self, tool: str, arguments: Json) -> Answer:
        server, _, name = tool.partition("__")
        return self.started(server).call(name, arguments)

    def started(self, server: str) -> Gateway:
        if server not in self._clients:
            command = self._bench.command("listen", server) if server == STAGED else self._bench.command(server)
            log = self._bench.root / f"{server}.log"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
            process = self.enter_context(subprocess.Popen(command, stderr=self.enter_context(log.open("w")), **pipes))
            self._clients[server] = Gateway(process, self._bench.workspace, log)
        return self._clients[server]


@contextmanager
def open_bench(benchmark: Benchmark) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="omissions-") as scratch, ExitStack() as stack:
        root = Path(scratch)
        bench = Bench(root, benchmark)
        bench.workspace.mkdir()
        lay_out_servers(root, benchmark)
        (root / "servers/serve.py").rename(root / "servers/real_servers.py")
        shutil.copyfile(HERE / "warm_servers.py", root / "servers/serve.py")
        for name in PACKAGES:
            (root / "services" / name).mkdir(parents=True)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(root / f"{name}.socket"))
                listener.listen()
                process = stack.enter_context(subprocess.Popen(bench.command("listen", name), stdin=listener.fileno()))
            stack.callback(process.kill)
        yield bench


def read_files(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def write_files(folder: Path, files: Files) -> None:
    for name, data in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True) if data is None else path.write_bytes(data)
