"""The official SDK's client, with an answer for each thing that a server may ask."""

import os

from mcp import Client, StdioServerParameters, types


def client(server, root="file:///work", **options):
    """`server` is a command, a URL or a transport."""

    async def sample(context, params):
        return types.CreateMessageResult(
            role="assistant", model="none", content=types.TextContent(type="text", text=f"On {params.system_prompt}")
        )

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=root)])

    if isinstance(server, list | tuple):
        server = StdioServerParameters(command=server[0], args=server[1:], env=dict(os.environ))
    return Client(server, sampling_callback=sample, elicitation_callback=elicit, list_roots_callback=roots, **options)


def dump(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
