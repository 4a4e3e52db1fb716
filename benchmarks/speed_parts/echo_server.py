"""An MCP server that does next to nothing, so that what stands in front of it shows: `echo_server.py BYTES`."""

import json
import sys

from workload import SCHEMA, TOOLS

LINE = "2026-01-05 paid 120.00 to a supplier in the north, for freight\n"
TEXT = LINE * max(int(sys.argv[1]) // len(LINE), 1)
FIXED = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "echo", "version": "1"},
    },
    "tools/list": {"tools": [{"name": name, "inputSchema": SCHEMA} for name in TOOLS]},
}

for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        if message["method"] == "tools/call":
            result = {"content": [{"type": "text", "text": f"{message['params']['arguments']['account']}\n{TEXT}"}]}
        else:
            result = FIXED.get(message["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
