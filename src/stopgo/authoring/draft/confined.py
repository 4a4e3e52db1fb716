"""Tries a policy that holds drafted Python in the sandbox: no network, no environment, no state, no home."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from stopgo.authoring.draft.draft import PYTHON
from stopgo.authoring.draft.dry_run import Recorded, Tried
from stopgo.core.errors import StopgoError
from stopgo.ledger.state import local_folder
from stopgo.policy.config import Config, Sandbox
from stopgo.policy.confinement import Outline, confinement_for
from stopgo.policy.folder import read_folder
from stopgo.policy.problems import Problem
from stopgo.sandbox.launch import start
from stopgo.sandbox.spec import SandboxError

BASE_SECONDS = 60
SECONDS_PER_EVENT = 0.02


def try_confined(copy: Path, recorded: Recorded | None, settings: Sandbox, workspace: str | None = None) -> Tried:
    """Only the back end is taken from the policy's [sandbox]. A draft gets none of what that grants to the agent."""
    readable = [workspace] if workspace else []
    config = Config(
        sandbox=Sandbox(
            backend=settings.backend, read=readable, hide=_hidden(settings, workspace), memory_mb=4096, file_mb=256
        )
    )
    seconds = BASE_SECONDS + SECONDS_PER_EVENT * len(recorded.events if recorded else ())
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
        pickle.dump((recorded, workspace), stdin)
        stdin.seek(0)
        command = [sys.executable, "-m", "stopgo.authoring.draft.dry_run", str(copy)]
        try:
            confinement = confinement_for(Outline(read_folder(copy), config), Path(work), local_folder())
            confined = start(
                confinement, command, stdin=stdin.fileno(), stdout=stdout.fileno(), stderr=subprocess.DEVNULL
            )
        except SandboxError as error:
            raise StopgoError(
                f"The draft has Python, which runs only in the sandbox, so it is refused. {error}"
            ) from None
        try:
            status = confined.process.wait(seconds)
        except subprocess.TimeoutExpired:
            return Tried(errors=[Problem(PYTHON, 1, f"It did not finish within {seconds:.0f} s.")])
        finally:
            confined.kill()
        stdout.seek(0)
        try:
            if status == 0:
                return msgspec.json.decode(stdout.read(), type=Tried)
        except msgspec.DecodeError:
            pass
        return Tried(errors=[Problem(PYTHON, 1, f"It ended the check early, with status {status}.")])


def _hidden(settings: Sandbox, workspace: str | None) -> list[str]:
    """What is hidden from the agent in the workspace is hidden from a draft too."""
    return [os.path.join(workspace, os.path.expanduser(name)) for name in settings.hide] if workspace else []
