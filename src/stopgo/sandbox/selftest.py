"""Prepares the self-test that runs at every start, and the instructions for the init process."""

import marshal
import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from stopgo.sandbox import paths
from stopgo.sandbox.layout import STOPGO_FOLDER, Layout, Mount
from stopgo.sandbox.spec import GATE_VARIABLE, PROXY_VARIABLE, Confinement, SandboxError

GATE, BROKER = STOPGO_FOLDER / "gate.sock", STOPGO_FOLDER / "broker.sock"
PORTS = STOPGO_FOLDER / "ports.sock"
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
CHECKS = (
    "files", "read_only", "hidden", "network", "unix_sockets", "environment", "processes", "capabilities",
    "user_namespaces", "seccomp",
)  # fmt: skip
# Back ends set these variables themselves, so finding one inside does not show that the environment leaked.
_HARMLESS = re.compile(r"(OLD)?PWD|LC_CTYPE|SHLVL|_|HOME|PATH|TMPDIR|SANDBOX_RUNTIME|__CF_.*|(?i:.*proxy.*)")
_MEGABYTE = 1 << 20


class SelfTest:
    """The scratch files and listening sockets that the init process must fail to reach."""

    def __init__(self, cleanup: ExitStack) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="stopgo-", dir=paths.SCRATCH, ignore_cleanup_errors=True)
        self.folder = Path(os.path.realpath(cleanup.enter_context(scratch)))
        self.shared = self.folder / "shared"
        """The part of the scratch folder that is readable inside the sandbox."""
        self.shared.mkdir()
        self._names: dict[bytes, str] = {}
        (self.folder / "no-folder").mkdir(0)
        (self.folder / "no-file").touch(0)
        for path in (self.folder / "outside", self.shared / "read-only", self.shared / "hidden"):
            path.write_text("sample\n")
        self._listeners = cleanup.enter_context(ExitStack())
        self._port = self._listen(socket.AF_INET, ("127.0.0.1", 0)).getsockname()[1]
        self._listen(socket.AF_UNIX, str(self.shared / "socket"))

    def blank(self, hidden: Path) -> Path:
        """The empty, unreadable file or folder that is mounted over a hidden path."""
        return self.folder / ("no-folder" if hidden.is_dir() else "no-file")

    def mounts(self, confinement: Confinement, layout: Layout) -> list[Mount]:
        hosts = self.folder / "hosts"
        hosts.write_text("127.0.0.1 localhost sandbox\n::1 localhost\n")
        return [
            Mount("read", self.shared, STOPGO_FOLDER / "selftest"),
            Mount("hide", self.shared / "hidden", STOPGO_FOLDER / "selftest/hidden"),
            Mount("read", hosts, Path("/etc/hosts")),
            *(Mount("read", Path(os.path.realpath(path)), target) for target, path in _sockets(confinement).items()),
            *(
                Mount("read", self.shared / self._share(content), target)
                for target, content in layout.disguised.items()
            ),
        ]

    def _share(self, content: bytes) -> str:
        """Puts the content in a file in `shared`, and returns its name."""
        if content not in self._names:
            self._names[content] = f"file-{len(self._names)}"
            (self.shared / self._names[content]).write_bytes(content)
        return self._names[content]

    def write_instructions(
        self,
        confinement: Confinement,
        layout: Layout,
        argv: Sequence[str],
        at: Path = STOPGO_FOLDER / "selftest",
        **details: Any,
    ) -> list[str]:
        """Writes the init process's instructions, and returns its command line.

        `at` is where `shared` appears inside.
        """
        limits = confinement.limits
        files = {name: str(at / self._share(content)) for name, content in confinement.env_files.items()}
        instructions: dict[str, Any] = {
            "argv": list(argv),
            "cwd": layout.cwd,
            "env": files | _environment(confinement, layout.home),
            "limits": {
                # Not RLIMIT_AS: JavaScript and Java reserve far more address space than they use.
                "RLIMIT_DATA": limits.memory_mb * _MEGABYTE,
                "RLIMIT_FSIZE": limits.file_mb * _MEGABYTE,
                "RLIMIT_NOFILE": limits.open_files,
                "RLIMIT_NPROC": limits.processes,
                "RLIMIT_CORE": 0,
                **({"RLIMIT_CPU": limits.cpu_seconds} if limits.cpu_seconds else {}),
            },
            "broker": confinement.broker and str(BROKER),
            "ports": confinement.ports and str(PORTS),
            "sockets": list(map(str, _sockets(confinement))),
            "outside": str(self.folder / "outside"),
            "read_only": str(at / "read-only"),
            "protected": [str(path) for path in layout.protected],
            "hidden": [str(path) for path in (at / "hidden", *layout.hidden)],
            "port": self._port,
            "socket": str(at / "socket"),
            "pid": os.getpid(),
            "withheld": _fingerprints(),
            "filter": None,
            "terminal": False,
            # Where /proc is writable, root needs no capability to change the kernel's settings.
            "unwritable": ["/proc/self/comm"] if os.geteuid() == 0 else [],
            "links": {},
            "covers": [],
            "writable": [],
            "landlock": False,
            "optional": [],
            "last_descriptor": 255,
        }
        if sys.platform == "darwin":
            del instructions["limits"]["RLIMIT_DATA"]  # macOS refuses any value below what is already mapped.
        (self.shared / "instructions").write_bytes(marshal.dumps(instructions | details))
        shutil.copyfile(Path(__file__).with_name("init_process.py"), self.shared / "init_process.py")
        return [str(paths.interpreter()), "-I", "-S", str(at / "init_process.py"), str(at / "instructions")]

    def finish(self) -> None:
        self._listeners.close()
        (self.shared / "instructions").unlink(missing_ok=True)

    def _listen(self, family: int, address: str | tuple[str, int]) -> socket.socket:
        listener = self._listeners.enter_context(socket.socket(family))
        listener.bind(address)
        listener.listen()
        return listener


def _sockets(confinement: Confinement) -> dict[Path, Path]:
    """Each socket's place inside, and its path outside."""
    sockets = {GATE: confinement.gate, BROKER: confinement.broker, PORTS: confinement.ports}
    return {target: path for target, path in sockets.items() if path}


def _fingerprints() -> dict[str, int]:
    """The length of each variable: enough to recognise it inside, and too little to learn its value."""
    return {name: len(value) for name, value in os.environ.items() if not _HARMLESS.fullmatch(name)}


def _environment(confinement: Confinement, home: Path) -> dict[str, str]:
    env = {"PATH": PATH, "HOME": str(home), "TMPDIR": "/tmp", "LANG": "C.UTF-8", "TERM": os.getenv("TERM", "dumb")}
    if confinement.broker:
        for name in _PROXIES:
            env[name] = env[name.upper()] = "{broker}"
        env["no_proxy"] = env["NO_PROXY"] = "localhost,127.0.0.1,::1"
        env["NODE_USE_ENV_PROXY"] = "1"
    for name, value in confinement.env.items():
        if not name or "=" in name or "\0" in name + value:
            raise SandboxError(f"{name!r} cannot be an environment variable. Correct it under [sandbox].")
        if "{broker}" in value and not confinement.broker:
            raise SandboxError(f"{name} names the broker, and this command has none. Take it out of [sandbox].")
        env[name] = value
    if confinement.broker:
        env[PROXY_VARIABLE] = "{broker}"
    if confinement.gate:
        env[GATE_VARIABLE] = str(GATE)
    return env
