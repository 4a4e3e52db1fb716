"""The fixtures that the MCP conformance suite expects, on the official SDK: `conformance_server.py stdio|http`.

Over HTTP it prints its port. The SDK has no tasks extension, so the suite's fixtures for tasks are left out.
"""

import base64
import socket
import sys
import warnings
from typing import Annotated

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
WAV = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAAB9AAACABAAZGF0YQIAAAAAAA=="
IMAGE = types.ImageContent(type="image", data=PNG, mime_type="image/png")
ROOTS = {"method": "roots/list", "params": {}}
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        **{name: {"type": "string"} for name in ("name", "phone", "email")},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


class Fixtures(MCPServer):
    async def list_tools(self):
        tools = await super().list_tools()
        return [t.model_copy(update={"input_schema": CONTACT}) if t.name.startswith("json_") else t for t in tools]


warnings.simplefilter("ignore")  # The legacy era's features are deprecated.
server = Fixtures("fixtures", version="1", log_level="CRITICAL")


def tool(function, name=None):
    return server.tool(name, description="A fixture.", structured_output=False)(function)


def prompt(function):
    return server.prompt(description="A fixture.")(function)


def text(words):
    return types.TextContent(type="text", text=words)


def embedded(uri):
    contents = types.TextResourceContents(uri=uri, mime_type="text/plain", text="Embedded content.")
    return types.EmbeddedResource(type="resource", resource=contents)


def form(**fields):
    return {"type": "object", "properties": fields}


def question(field, kind="string"):
    schema = form(**{field: {"type": kind}}) | {"required": [field]}
    return {"method": "elicitation/create", "params": {"message": f"Your {field}?", "requestedSchema": schema}}


def sampling(words):
    messages = [{"role": "user", "content": {"type": "text", "text": words}}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}}


def needs(requests, state=None):
    return types.InputRequiredResult.model_validate({"inputRequests": requests, "requestState": state})


def constant(name, *content):
    tool(lambda: list(content), name)


def asking(name, state=None, **requests):
    def fixture(ctx: Context):
        if not requests.keys() <= (ctx.input_responses or {}).keys():
            return needs(requests, state)
        return f"{'state-ok' if ctx.request_state == state else 'state-lost'}: {ctx.input_responses}"

    tool(fixture, name)


def eliciting(name, /, **fields):
    async def fixture(ctx: Context, message: str = "Please answer."):
        answer = await ctx.session.elicit_form(message, form(**fields), related_request_id=ctx.request_id)
        return f"Elicitation completed: action={answer.action}, content={answer.content}"

    tool(fixture, name)


constant("test_simple_text", text("This is a simple text response for testing."))
constant("test_image_content", IMAGE)
constant("test_audio_content", types.AudioContent(type="audio", data=WAV, mime_type="audio/wav"))
constant("test_embedded_resource", embedded("test://embedded-resource"))
constant("test_multiple_content_types", text("Several kinds:"), IMAGE, embedded("test://mixed-content-resource"))
constant("json_schema_2020_12_tool", text("Done."))
constant("test_reconnection", text("Done."))

asking("test_input_required_result_elicitation", user_name=question("name"))
asking("test_streaming_elicitation", user_name=question("name"))
asking("test_input_required_result_sampling", capital_question=sampling("What is the capital of France?"))
asking("test_input_required_result_list_roots", client_roots=ROOTS)
asking("test_input_required_result_request_state", "asked", confirm=question("ok", "boolean"))
asking("test_input_required_result_tampered_state", "asked", confirm=question("ok", "boolean"))
asking(
    "test_input_required_result_multiple_inputs",
    "asked",
    user_name=question("name"),
    greeting=sampling("Generate a greeting"),
    client_roots=ROOTS,
)

TITLED = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
PLAIN = {"type": "string", "enum": ["option1", "option2", "option3"]}
eliciting("test_elicitation", username={"type": "string"}, email={"type": "string"})
eliciting(
    "test_elicitation_sep1034_defaults",
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
    name={"type": "string", "default": "John Doe"},
)
eliciting(
    "test_elicitation_sep1330_enums",
    untitledSingle=PLAIN,
    titledSingle={"type": "string", "oneOf": TITLED},
    legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
    untitledMulti={"type": "array", "items": PLAIN},
    titledMulti={"type": "array", "items": {"anyOf": TITLED}},
)


@tool
async def test_tool_with_logging(ctx: Context):
    for line in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        await ctx.info(line)
        await anyio.sleep(0.05)
    return "Logged."


tool(test_tool_with_logging, "test_logging_tool")


@tool
async def test_tool_with_progress(ctx: Context):
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await anyio.sleep(0.05)
    return "Done."


@tool
def test_error_handling():
    raise ToolError("This tool intentionally returns an error for testing")


@tool
async def test_sampling(prompt: str, ctx: Context):
    messages = [types.SamplingMessage(role="user", content=text(prompt))]
    answer = await ctx.session.create_message(messages, max_tokens=100, related_request_id=ctx.request_id)
    return f"LLM response: {answer.content.text}"


@tool
def test_missing_capability(ctx: Context):
    if ctx.client_capabilities.sampling is None:
        raise MCPError(-32021, "Sampling is required.", {"requiredCapabilities": {"sampling": {}}})
    return "Done."


@tool
def test_custom_headers(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
    return region


@tool
async def test_trigger_tool_change(ctx: Context):
    await ctx.notify_tools_changed()
    return "Announced."


@tool
async def test_trigger_prompt_change(ctx: Context):
    await ctx.notify_prompts_changed()
    return "Announced."


@tool
def test_input_required_result_multi_round(ctx: Context):
    if ctx.request_state is None:
        return needs({"step1": question("name")}, "first")
    return needs({"step2": question("color")}, "second") if ctx.request_state == "first" else "Done."


@tool
def test_input_required_result_capabilities(ctx: Context):
    possible = {"sampling": sampling("Say hello"), "elicitation": question("name")}
    asked = {name: request for name, request in possible.items() if getattr(ctx.client_capabilities, name) is not None}
    return needs(asked) if asked and not ctx.input_responses else "Done."


@server.resource("test://static-text", description="A fixture.", mime_type="text/plain")
def static_text():
    return "This is the content of the static text resource."


@server.resource("test://static-binary", description="A fixture.", mime_type="image/png")
def static_binary():
    return base64.b64decode(PNG)


@server.resource("test://template/{id}/data", description="A fixture.", mime_type="application/json")
def templated(id: str):
    return {"id": id, "templateTest": True, "data": f"Data for ID: {id}"}


@prompt
def test_simple_prompt():
    return "This is a simple prompt for testing."


@prompt
def test_prompt_with_arguments(arg1: str, arg2: str):
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@prompt
def test_prompt_with_embedded_resource(resourceUri: str):
    return [{"role": "user", "content": embedded(resourceUri)}, "Please process the embedded resource above."]


@prompt
def test_prompt_with_image():
    return [{"role": "user", "content": IMAGE}, "Please analyze the image above."]


@prompt
def test_input_required_result_prompt(ctx: Context):
    return f"Use {ctx.input_responses}" if ctx.input_responses else needs({"user_context": question("context")})


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=["paris", "park", "party"])


async def accept(ctx, params):
    return types.EmptyResult()


# `MCPServer` has no public way to take these legacy methods.
for method, params_type in {
    "logging/setLevel": types.SetLevelRequestParams,
    "resources/subscribe": types.SubscribeRequestParams,
    "resources/unsubscribe": types.UnsubscribeRequestParams,
}.items():
    server._lowlevel_server.add_request_handler(method, params_type, accept)

if sys.argv[1] == "http":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
else:
    server.run()
