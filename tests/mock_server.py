"""A stdio MCP server that a test scripts. It needs only the standard library: `mock_server.py FOLDER`.

It reads FOLDER/tools.json and FOLDER/script.py afresh for each request, and appends each line that it
receives to FOLDER/received and its process id to FOLDER/pids.

The script may define a function for a tool (by its name) or for a method (`tools_list` for `tools/list`).
It gets the request, runs in a thread of its own, and returns a result, a string for a text result, or None
for no answer. It can use this file's names. A tool with no function echoes its arguments.
"""

import itertools
import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
reading = threading.Event()
"""Clear it, and the server reads no line after the next."""
_writing = threading.Lock()
_answers = {}
_ids = itertools.count(1)


def raw(line):
    with _writing:
        sys.stdout.buffer.write(line.encode() + b"\n")
        sys.stdout.buffer.flush()


def send(**message):
    raw(json.dumps({"jsonrpc": "2.0", **message}))


def ask(method, **params):
    """The client's whole response."""
    key = f"q{next(_ids)}"
    _answers[key] = queue.SimpleQueue()
    send(id=key, method=method, params=params)
    return _answers[key].get()


def progress(request, done):
    token = request["params"].get("_meta", {}).get("progressToken", "unasked")
    send(method="notifications/progress", params={"progressToken": token, "progress": done})


def hold(name="go"):
    """Wait for the test's `release(name)`."""
    while not (FOLDER / name).exists():
        time.sleep(0.02)


def listed():
    return {"tools": json.loads((FOLDER / "tools.json").read_text())}


def _usual(method, params):
    if method == "initialize":
        capabilities = {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "prompts": {}}
        info = {"name": "mock", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": info}
    if method == "tools/list":
        return listed()
    return {
        "tools/call": json.dumps(params.get("arguments")),
        "resources/list": {"resources": [{"uri": f"mock://{FOLDER.name}", "name": FOLDER.name}]},
        "resources/templates/list": {"resourceTemplates": []},
        "resources/read": {"contents": [{"uri": params.get("uri"), "text": FOLDER.name}]},
        "resources/subscribe": {},
        "prompts/list": {"prompts": [{"name": "greet"}]},
        "prompts/get": {"messages": [], "description": FOLDER.name},
        "completion/complete": {"completion": {"values": [FOLDER.name]}},
    }[method]


def _serve(request):
    method, params, script = request["method"], request.get("params") or {}, dict(globals())
    exec((FOLDER / "script.py").read_text(), script)
    name = params["name"] if method == "tools/call" else method.replace("/", "_")
    if script.get(name) is not globals().get(name):
        result = script[name](request)
    else:
        try:
            result = _usual(method, params)
        except KeyError:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
            return
    if isinstance(result, str):
        result = {"content": [{"type": "text", "text": result}]}
    if result is not None:
        send(id=request["id"], result=result)


def _main():
    with (FOLDER / "pids").open("a") as pids:
        print(os.getpid(), file=pids)
    reading.set()
    with (FOLDER / "received").open("ab", buffering=0) as received:
        while reading.wait() and (line := sys.stdin.buffer.readline()):
            received.write(line)
            message = json.loads(line)
            if "method" not in message:
                _answers.get(message["id"], queue.SimpleQueue()).put(message)
            elif "id" in message:
                threading.Thread(target=_serve, args=(message,), daemon=True).start()
    os._exit(0)


_main()
