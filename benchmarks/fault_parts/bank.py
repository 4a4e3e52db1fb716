"""An MCP server with one tool, `pay`, and its own synced journal of what ran: bank.py FOLDER

It hangs while FOLDER/hang exists. A `memo` of `mute` is paid and never answered, and `KIND COUNT` starts a flood.
"""

import fcntl
import json
import os
import sys
import time

FIELDS = {"id": "string", "account": "string", "amount": "integer", "memo": "string"}
SCHEMA = {"type": "object", "properties": {name: {"type": kind} for name, kind in FIELDS.items()}, "required": []}


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


FLOODS = {
    "junk": (1, lambda n: b"not JSON " * 100 + b"\n"),
    "notices": (1, lambda n: line(method="notifications/message", params={"level": "info", "data": "x" * 900})),
    "changes": (1, lambda n: line(method="notifications/tools/list_changed")),
    "answers": (1, lambda n: line(id=f"unasked-{n}", result={"content": [], "isError": True})),
    "questions": (1, lambda n: line(id=f"q{n}", method="roots/list")),
    "one-line": (1, lambda n: b"x" * 10_000),
    "log": (2, lambda n: b"noise " * 150 + b"\n"),
}
"""The stream of each kind, and its n-th piece."""


def pay(folder, journal, arguments):
    while os.path.exists(f"{folder}/hang"):
        time.sleep(0.02)
    os.write(journal, json.dumps({**arguments, "at": time.time()}).encode() + b"\n")
    os.fsync(journal)
    kind, _, count = arguments["memo"].partition(" ")
    if kind in FLOODS:
        stream, piece = FLOODS[kind]
        with open(stream, "wb", closefd=False) as output:
            output.writelines(map(piece, range(int(count))))
            output.write(b"\n")
    return None if kind == "mute" else {"content": [{"type": "text", "text": "paid"}]}


def serve(folder):
    journal = os.open(f"{folder}/journal", os.O_WRONLY | os.O_APPEND)
    fcntl.flock(journal, fcntl.LOCK_SH)  # Whoever reads it can wait for a server that has outlived its gateway.
    for text in sys.stdin.buffer:
        request = json.loads(text)
        method, result = request.get("method"), None
        if method == "initialize":
            version, info = request["params"]["protocolVersion"], {"name": "bank", "version": "1"}
            result = {"protocolVersion": version, "capabilities": {"tools": {}, "logging": {}}, "serverInfo": info}
        elif method == "tools/list":
            result = {"tools": [{"name": "pay", "inputSchema": SCHEMA}]}
        elif method == "tools/call":
            result = pay(folder, journal, request["params"]["arguments"])
        if result:
            os.write(1, line(id=request["id"], result=result))


if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    except BrokenPipeError:
        sys.exit(1)
