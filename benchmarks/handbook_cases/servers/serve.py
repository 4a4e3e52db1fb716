"""A stdio MCP server that stands in for one of the benchmark's: `serve.py NAME [SERVICES_FOLDER]`.

It offers the real tools, from the tools.json beside it. Those that no case or policy uses answer with an error.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any


def call(service: Any, tool: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        value = getattr(service, tool["name"])(**arguments)
    except Exception as error:
        return {"content": [{"type": "text", "text": f"{tool['name']} failed: {error!r}"}], "isError": True}
    text = json.dumps(value)
    result: dict[str, Any] = {"content": [{"type": "text", "text": text}], "isError": False}
    if schema := tool.get("outputSchema"):
        result["structuredContent"] = {"result": text} if schema.get("required") == ["result"] else value
    return result


def main(name: str, services: str | None = None) -> None:
    tools = {}
    for tool in json.loads(Path(__file__).with_name("tools.json").read_bytes())["tools"]:
        server, _, short = tool["name"].partition("__")
        if server == name:
            tools[short] = {key: value for key, value in tool.items() if value is not None} | {"name": short}
    seed = next(Path(services, name).glob("*.json"), None) if services else None
    service = importlib.import_module(name).Service(json.loads(seed.read_bytes()) if seed else {})
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params") or {}
        if "id" not in request:
            continue
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": name, "version": "1"}}
            answer = {"result": {"protocolVersion": params["protocolVersion"], **about}}
        elif method == "tools/list":
            answer = {"result": {"tools": list(tools.values())}}
        elif method == "tools/call":
            answer = {"result": call(service, tools[params["name"]], params.get("arguments") or {})}
        else:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
