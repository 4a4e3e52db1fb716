"""Starts the hooks' background process. The client runs this file, so it imports nothing of ours."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any


def start(policy: str, state: str, name: str, idle: str, connect: Callable[[str, str], Any]) -> Any:
    for folder in (state, f"{state}/hooks"):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    with open(f"{state}/hooks/{name}.log", "ab") as log:
        # -P, and a folder of our own, so that nothing in the workspace can stand in for a module.
        command = [sys.executable, "-P", "-m", "stopgo.hosts.hooks.daemon", policy, state, name, idle]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=f"{state}/hooks", start_new_session=True
        )
    while not (connection := connect(state, name)):
        if process.poll():
            raise OSError("stopgo's background process did not start")
        time.sleep(0.01)
    return connection
