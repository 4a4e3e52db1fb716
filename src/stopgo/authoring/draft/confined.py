"""Tries a policy that holds drafted Python in the sandbox: no network, no environment, no state, no home."""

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

SECONDS, SECONDS_AN_EVENT = 60, 0.02


def try_confined(copy: Path, recorded: Recorded | None, settings: Sandbox) -> Tried:
    """Of the policy's [sandbox], only the back end counts: what it grants to the agent is not for a draft."""
    config = Config(sandbox=Sandbox(backend=settings.backend, memory_mb=4096, file_mb=256))
    seconds = SECONDS + SECONDS_AN_EVENT * len(recorded.events if recorded else ())
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as said:
        pickle.dump(recorded, given)
        given.seek(0)
        command = [sys.executable, "-m", "stopgo.authoring.draft.dry_run", str(copy)]
        try:
            confinement = confinement_for(Outline(read_folder(copy), config), Path(work), local_folder())
            confined = start(
                confinement, command, stdin=given.fileno(), stdout=said.fileno(), stderr=subprocess.DEVNULL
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
        said.seek(0)
        try:
            if status == 0:
                return msgspec.json.decode(said.read(), type=Tried)
        except msgspec.DecodeError:
            pass
        return Tried(errors=[Problem(PYTHON, 1, f"It ended the check early, with status {status}.")])
