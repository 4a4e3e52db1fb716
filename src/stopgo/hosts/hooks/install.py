"""Plan a change to a host's settings, test the hook that it would install, and write it."""

import difflib
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import decode
from stopgo.hosts.hooks import client, daemon, relay
from stopgo.hosts.hooks.handler import SELF_TEST, SELF_TEST_PASSED
from stopgo.hosts.hooks.settings import HOSTS, MARK, handlers, merged
from stopgo.ledger.state import local_folder

EACH_USERS_STATE = "~/.local/state/stopgo"


@dataclass(frozen=True)
class Hook:
    """A hook to install: its host, and the arguments of its command."""

    host: str
    policy: Path | str
    """The folder, or on a laptop the server's URL with its key."""
    state: str
    principal: str
    timeout: int
    idle: int
    scope: tuple[str, ...] = ()
    observes: bool = False

    @property
    def name(self) -> str:
        """The name of the hook's background process, which all hosts with this policy share."""
        return jsonio.digest([str(self.policy), sys.executable, self.idle])[:12] + (
            daemon.OBSERVES if self.observes else ""
        )

    @property
    def handlers(self) -> dict[str, dict[str, object]]:
        arguments = (self.host, self.policy, self.state, self.name, self.principal, self.timeout, self.idle)
        command = shlex.join(
            [sys.executable, "-I", "-S", client.__file__, *map(str, arguments), relay.ANY_EVENT, *self.scope]
        )
        return handlers(self.host, command, self.timeout)

    def test(self) -> None:
        """Run the command as the host would: it must reach the gate, and deny what it cannot read."""
        event = HOSTS[self.host].events[0]
        probe = json.dumps({"hook_event_name": event, "tool_name": SELF_TEST, "tool_input": {}})
        state = local_folder(self.state)
        daemon.stop(state, self.name)  # One from before an upgrade would answer with old code.
        try:
            for payload, wanted in ((probe, SELF_TEST_PASSED), ("{", "stopgo: deny")):
                command = str(self.handlers[event]["command"])
                done = subprocess.run(command, shell=True, input=payload, capture_output=True, text=True)
                if done.returncode != 2 or wanted not in done.stdout:
                    said = (done.stdout + done.stderr).strip()
                    raise StopgoError(f"The hook failed its test, so nothing was installed. It said: {said}")
        finally:
            daemon.stop(state, self.name)  # The next process should get the host's environment, not this shell's.


@dataclass(frozen=True)
class SettingsEdit:
    """A settings file's text before and after the change."""

    path: Path
    before: str
    after: str

    @property
    def diff(self) -> list[str]:
        names = (str(self.path), str(self.path))
        return list(difflib.unified_diff(self.before.splitlines(), self.after.splitlines(), *names, lineterm=""))

    def write(self, *, for_all: bool = False) -> None:
        """Replace the file atomically, following links and keeping its mode. `for_all` lets any user read a new one."""
        if self.after == self.before:
            return
        target = self.path.resolve()
        for folder in reversed([each for each in target.parents if not each.exists()]):
            folder.mkdir(exist_ok=True)
            if for_all:  # Under root's strict umask, a user's host could not read its managed hooks.
                folder.chmod(0o755)
        temporary = target.with_name(f".{target.name}.{os.getpid()}")
        mode = target.stat().st_mode & 0o777 if target.exists() else 0o644
        temporary.touch(mode=mode | 0o200)
        temporary.write_text(self.after, encoding="utf-8")
        if for_all or target.exists():
            temporary.chmod(mode)
        temporary.replace(target)

    def stop_processes(self) -> None:
        """End the background processes of the hooks that the file had."""
        for line in self.before.splitlines():
            if MARK in line and '"' in line:
                try:
                    quoted = line[line.index('"', line.index("command") + len('command"')) :]
                    words = shlex.split(json.JSONDecoder().raw_decode(quoted)[0])
                    daemon.stop(local_folder(words[6]), words[7])
                except (ValueError, IndexError):
                    continue  # It ends by itself once it is idle.


def plan(path: Path, hook: Hook | None) -> SettingsEdit:
    if path.exists() and not path.is_file():
        raise StopgoError(f"{path} is not a file. Name the settings file itself, such as its settings.json.")
    try:
        before = decode(path.read_bytes()) if path.exists() else ""
    except UnicodeError:
        raise StopgoError(f"{path} is not UTF-8. Save it as UTF-8. Nothing was changed.") from None
    return SettingsEdit(path, before, merged(path, before, hook.handlers if hook else {}))
