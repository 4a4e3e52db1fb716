"""Runs one command in fresh namespaces, beside the scripted model: `inside.py SCRATCH PORT COMMAND...`."""

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from scripted_model import Model


def main(scratch, port, *command):
    scratch = Path(scratch)
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This must run in new namespaces, with only loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # The machine's managed settings can be neither read nor changed.
    subprocess.run(["mount", "--bind", scratch / "etc", "/etc"], check=True)
    model = Model(int(port), json.loads((scratch / "calls.json").read_text()), scratch / "requests.jsonl")
    threading.Thread(target=model.serve_forever, daemon=True).start()
    return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
