"""The fuller check of a back end: real attempts from inside, on scratch files and our own listeners."""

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
    backend: str
    layers: dict[str, bool] = field(default_factory=dict)
    problem: str | None = None
    """Why it could not be tried, and the fix."""

    @property
    def failed(self) -> list[str]:
        optional = backend_named(self.backend).optional
        return [name for name, held in self.layers.items() if not held and name not in optional]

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
    """Only the quick check: nothing is attempted on a user's own files."""
    try:
        return Findings(confinement.backend, _run(confinement, "")[0])
    except SandboxError as error:
        return Findings(confinement.backend, problem=str(error))


def _examine(findings: Findings, top: Path, cleanup: ExitStack) -> None:
    for name in _GUARDED:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text("sample")
    work, lacks = top / "work", backend_named(findings.backend).cannot
    plain = Confinement(
        work,
        findings.backend,
        read=(top / "granted",),
        protect=(work / "deep/policy", work / "absent-rule"),
        hide=(work / "deep/secret", work / "private", work / "absent-secret"),
        limits=Limits(file_mb=1, open_files=64),
    )

    def able(confinement: Confinement) -> bool:
        return not any(lack.needed_by(confinement) for lack in lacks)

    wired = replace(plain, gate=_answering(top / "gate", cleanup))
    if able(brokered := replace(wired, broker=_answering(top / "broker", cleanup))):
        wired = brokered
    datagrams = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    datagrams.bind(("127.0.0.1", 0))
    datagrams.setblocking(False)
    script = Path(__file__).with_name("probes.py").read_text()
    layers, said = _run(wired, script, str(top), str(datagrams.getsockname()[1]))
    findings.layers = layers | json.loads(said)
    # What counts is what arrived out here.
    findings.layers["datagrams"] = True
    with suppress(BlockingIOError):
        findings.layers["datagrams"] = not datagrams.recv(1)
    findings.layers["files_unchanged"] = all(_holds(top / name, "sample") for name in _GUARDED)
    findings.layers["no_litter"] = set(os.listdir(work)) == {"deep", "private", "made", "link", "large"}
    if able(staged := replace(plain, overlay=Overlay(top / "upper", top / "overlay-work"))):
        findings.layers |= _try_staging(staged)


def _try_staging(staged: Confinement) -> dict[str, bool]:
    """A build may have no overlays. One that has them, and lets a write through, fails."""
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
        said, errors = confined.process.communicate(timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise SandboxError(f"The check inside did not end in {_SECONDS} s.") from None
    finally:
        confined.kill()
    if confined.process.returncode:
        raise SandboxError(f"The check inside failed: {errors.decode(errors='replace').strip()[-500:]}")
    return confined.layers, said


def _answering(path: Path, cleanup: ExitStack) -> Path:
    """A socket that tells its first caller its name."""
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(str(path))
    listener.listen()
    listener.settimeout(_SECONDS)

    def answer() -> None:
        with suppress(OSError), listener.accept()[0] as caller:
            caller.sendall(path.name.encode())

    threading.Thread(target=answer, daemon=True).start()
    return path


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_text() == text
