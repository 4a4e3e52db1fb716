"""stopgo's own shell tool, as an MCP server. The gateway starts it confined and staged for each call."""

import json
import os
import subprocess
import sys
import tempfile
from typing import IO, Any

MAX_OUTPUT = 100_000
TOOL = {
    "name": "run",
    "description": "Run a bash command in the workspace, with no network. Its changes to files are checked afterwards.",
    "inputSchema": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
        "additionalProperties": False,
    },
}


def run(command: str) -> dict[str, Any]:
    workspace = os.environ.get("STOPGO_WORKSPACE")
    if workspace is None:  # The copy that only lists the tool is not confined.
        return {"content": [{"type": "text", "text": "The shell runs only staged."}], "isError": True}
    # Files, not pipes: a background process would hold a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err, tempfile.NamedTemporaryFile() as script:
        script.write(command.encode())
        script.flush()
        status = subprocess.call(["bash", script.name], cwd=workspace, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        result = {"exit_code": status, "stdout": _start_of(out), "stderr": _start_of(err)}
    return {"content": [{"type": "text", "text": json.dumps(result)}], "structuredContent": result}


def _start_of(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    text = file.read(MAX_OUTPUT).decode(errors="replace")
    return text if size <= MAX_OUTPUT else f"{text}\n[{size - MAX_OUTPUT:,} more bytes]"


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": "stopgo-shell", "version": "1"}
        return {
            "result": {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
        }
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        return {"result": run(params["arguments"]["command"])}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request and "method" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], request.get("params") or {})}
            print(json.dumps(reply), flush=True)
