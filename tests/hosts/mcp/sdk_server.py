"""A server on the official SDK, which speaks the legacy and the modern protocol: `sdk_server.py stdio|http`.

Over HTTP it prints its port, and serves streams at /events/mcp and plain JSON at /json/mcp.
"""

import socket
import sys
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from mcp.types import CreateMessageResult, ListRootsResult, SamplingMessage, TextContent
from pydantic import BaseModel, Field


class Name(BaseModel):
    name: str


def who() -> Elicit[Name]:
    return Elicit("Who?", Name)


def draft(topic: str, person: Annotated[Name, Resolve(who)]) -> Sample:
    message = SamplingMessage(role="user", content=TextContent(type="text", text=person.name))
    return Sample([message], max_tokens=10, system_prompt=topic)


def where() -> ListRoots:
    return ListRoots()


def build() -> MCPServer:
    server, events = MCPServer("sdk", instructions="Be brief.", log_level="CRITICAL"), []

    @server.tool()
    async def add(a: int, b: int, ctx: Context) -> int:
        await ctx.report_progress(1, 2)
        return a + b

    @server.tool()
    def write(
        topic: str,
        text: Annotated[CreateMessageResult, Resolve(draft)],
        roots: Annotated[ListRootsResult, Resolve(where)],
    ) -> str:
        return f"{text.content.text} in {roots.roots[0].uri}"

    @server.tool()
    def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context) -> dict:
        return dict(ctx.headers or {})

    @server.tool()
    async def touch(uri: str, ctx: Context) -> str:
        await ctx.notify_resource_updated(uri)
        return "touched"

    @server.tool()
    async def wait(name: str, ctx: Context) -> str:
        try:
            await ctx.report_progress(0)
            await anyio.sleep_forever()
        finally:
            events.append(name)

    @server.tool()
    def cancelled() -> list[str]:
        return events

    @server.resource("note://{name}")
    def note(name: str) -> str:
        return f"Note {name}"

    @server.prompt()
    def greet(name: str) -> str:
        return f"Hello {name}"

    return server


async def serve_http() -> None:
    import uvicorn
    from starlette.applications import Starlette
    from starlette.routing import Mount

    events, plain = build(), build()
    routes = [
        Mount("/events", events.streamable_http_app()),
        Mount("/json", plain.streamable_http_app(json_response=True)),
    ]
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    async with events.session_manager.run(), plain.session_manager.run():
        await uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="critical")).serve([listener])


if sys.argv[1] == "http":
    anyio.run(serve_http)
else:
    build().run()
