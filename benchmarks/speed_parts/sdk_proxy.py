"""A pass-through on the official MCP SDK's low-level parts, with no checks: `sdk_proxy.py COMMAND...`."""

import sys

import anyio
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


async def main() -> None:
    async with (
        stdio_client(StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])) as streams,
        ClientSession(*streams, validate_tool_results=False) as upstream,
    ):
        await upstream.initialize()

        async def list_tools(context, params):
            return await upstream.list_tools()

        async def call_tool(context, params):
            return await upstream.call_tool(params.name, params.arguments)

        server = Server("proxy", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as own:
            await server.run(*own, server.create_initialization_options())


anyio.run(main)
