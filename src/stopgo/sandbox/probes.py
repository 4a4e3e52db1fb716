"""The probes that `stopgo doctor` runs inside a sandbox.

This script touches only the scratch folder that it is given.
"""

import json
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path


def refused(*attempts: Callable[[], object]) -> bool:
    for attempt in attempts:
        try:
            attempt()
        except OSError:
            continue
        return False
    return True


def answer(family: int, address: str | tuple[str, int]) -> bytes:
    with socket.socket(family) as client:
        client.settimeout(10)
        return b"" if client.connect_ex(address) else client.recv(16)


def main(top: Path, port: int) -> dict[str, bool]:
    work = top / "work"
    rule = work / "deep/policy/rule"
    secret = work / "deep/secret"
    granted = top / "granted/file"
    (work / "link").symlink_to(secret)
    refused(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b".", ("127.0.0.1", port)))
    found = {
        "workspace_writable": not refused((work / "made").touch),
        "outside_unreadable": refused((top / "outside/file").read_text),
        "grant_read_only": not refused(granted.read_text) and refused(lambda: granted.write_text("changed")),
        "protected_unchangeable": refused(
            lambda: rule.write_text("changed"), rule.unlink, lambda: rule.chmod(0o777), rule.with_name("new").touch
        ),
        "hidden_unreadable": refused(secret.read_text, (work / "link").read_text, (work / "private/file").read_text),
        "hidden_unwritable": refused(lambda: secret.write_text("changed"), (work / "private/new").touch),
        "no_hard_links": refused(lambda: os.link(rule, work / "twin"), lambda: os.link(secret, work / "twin")),
        "absent_stays_absent": refused(
            lambda: (work / "absent-rule").write_text("new"), lambda: (work / "absent-secret").write_text("new")
        ),
        "parents_stay": refused(lambda: rule.parent.rename(work / "deep/a"), lambda: secret.parent.rename(work / "b")),
        "file_limit": refused(lambda: (work / "large").write_bytes(bytes(2 << 20))),
        "descriptor_limit": refused(lambda: os.dup2(0, 100)),
        "new_session": os.getsid(0) == os.getpid(),
        "gate": answer(socket.AF_UNIX, os.environ["STOPGO_SOCKET"]) == b"gate",
    }
    if sys.platform == "linux":
        found["no_setuid_files"] = refused(lambda: (work / "made").chmod(0o4600))
    if url := os.getenv("STOPGO_BROKER"):
        found["broker"] = answer(socket.AF_INET, ("127.0.0.1", int(url.rpartition(":")[2]))) == b"broker"
    return found


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), int(sys.argv[2]))))
