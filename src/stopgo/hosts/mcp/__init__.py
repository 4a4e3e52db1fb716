"""The MCP gateway: a strict relay that forwards only what it has parsed, judged and written again."""
