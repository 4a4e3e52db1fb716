"""The check behind `stopgo doctor`: probes from inside a sandbox, aimed at scratch files and our own sockets."""

import json
import os
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from stopgo.sandbox import paths
from stopgo.sandbox.launch import backend_named, start
from stopgo.sandbox.spec import Confinement, Limits, Overlay, SandboxError

_SECONDS = 60
_GUARDED = ("outside/file", "granted/file", "work/deep/policy/rule", "work/deep/secret", "work/private/file")


@dataclass
class Findings:
    """The result of testing one back end. `layers` says whether each check passed."""

    backend: str
    layers: dict[str, bool] = field(default_factory=dict)
    problem: str | None = None
    """Why the back end could not be tested, and the fix."""

    @property
    def failed(self) -> list[str]:
        optional = backend_named(self.backend).optional
        return [name for name, passed in self.layers.items() if not passed and name not in optional]

    @property
    def ok(self) -> bool:
        return not self.problem and not self.failed


def examine(name: str) -> Findings:
    findings = Findings(name)
    with ExitStack() as cleanup:
        top = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stopgo-", dir=paths.SCRATCH))).resolve()
        try:
            _examine(findings, top, cleanup)
        except SandboxError as error:
            findings.problem = str(error)
    return findings


def try_policy(confinement: Confinement) -> Findings:
    """Runs only the self-test, since the probes must not touch a user's own files."""
    try:
        return Findings(confinement.backend, _run(confinement, "")[0])
    except SandboxError as error:
        return Findings(confinement.backend, problem=str(error))


def _examine(findings: Findings, top: Path, cleanup: ExitStack) -> None:
    for name in _GUARDED:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text("sample")
    work = top / "work"
    limitations = backend_named(findings.backend).cannot
    plain = Confinement(
        work,
        findings.backend,
        read=(top / "granted",),
        protect=(work / "deep/policy", work / "absent-rule"),
        hide=(work / "deep/secret", work / "private", work / "absent-secret"),
        limits=Limits(file_mb=1, open_files=64),
    )

    def is_supported(confinement: Confinement) -> bool:
        return not any(limitation.needed_by(confinement) for limitation in limitations)

    with_sockets = replace(plain, gate=_answering(top / "gate", cleanup))
    brokered = replace(with_sockets, broker=_answering(top / "broker", cleanup))
    if is_supported(brokered):
        with_sockets = brokered
    datagrams = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    datagrams.bind(("127.0.0.1", 0))
    datagrams.setblocking(False)
    script = Path(__file__).with_name("probes.py").read_text()
    layers, output = _run(with_sockets, script, str(top), str(datagrams.getsockname()[1]))
    findings.layers = layers | json.loads(output)
    # The remaining checks look at what really happened outside the sandbox.
    findings.layers["datagrams"] = True
    with suppress(BlockingIOError):
        findings.layers["datagrams"] = not datagrams.recv(1)
    findings.layers["files_unchanged"] = all(_has_text(top / name, "sample") for name in _GUARDED)
    findings.layers["no_litter"] = set(os.listdir(work)) == {"deep", "private", "made", "link", "large"}
    staged = replace(plain, overlay=Overlay(top / "upper", top / "overlay-work"))
    if is_supported(staged):
        findings.layers |= _try_staging(staged)


def _try_staging(staged: Confinement) -> dict[str, bool]:
    """A build with no overlays fails the optional `staging` check. One that lets a write through fails `overlay`."""
    try:
        backend_named(staged.backend).find(staged)
    except SandboxError:
        return {"staging": False}
    assert staged.overlay
    staged.overlay.upper.mkdir()
    staged.overlay.work.mkdir()
    _run(staged, "open('staged', 'w').close()")
    return {"overlay": os.listdir(staged.overlay.upper) == ["staged"] and not (staged.workspace / "staged").exists()}


def _run(confinement: Confinement, script: str, *arguments: str) -> tuple[dict[str, bool], bytes]:
    argv = [str(paths.interpreter()), "-I", "-S", "-c", script, *arguments]
    confined = start(confinement, argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        output, errors = confined.process.communicate(timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise SandboxError(f"The check inside did not end in {_SECONDS} s.") from None
    finally:
        confined.kill()
    if confined.process.returncode:
        raise SandboxError(f"The check inside failed: {errors.decode(errors='replace').strip()[-500:]}")
    return confined.layers, output


def _answering(path: Path, cleanup: ExitStack) -> Path:
    """Opens a socket that sends its own name to the first caller."""
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(str(path))
    listener.listen()
    listener.settimeout(_SECONDS)

    def answer() -> None:
        with suppress(OSError), listener.accept()[0] as caller:
            caller.sendall(path.name.encode())

    threading.Thread(target=answer, daemon=True).start()
    return path


def _has_text(path: Path, text: str) -> bool:
    return path.is_file() and path.read_text() == text
