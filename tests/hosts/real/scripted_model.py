"""A model server that asks for a list of calls, one a turn, in the Anthropic, OpenAI Responses or Gemini format."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FINAL = "That is all I could do."


class Model(ThreadingHTTPServer):
    """Each of `calls` has a `name` and `input`. Every request is appended to `log`."""

    def __init__(self, port, calls, log):
        super().__init__(("127.0.0.1", port), _Handler)
        self.calls, self.log = calls, log

    def next_call(self, answered):
        return self.calls[answered] if answered < len(self.calls) else None


def results_in(request):
    """The results of calls that a request carries, in order."""
    blocks = [block for message in request.get("messages", ()) for block in message["content"]]
    parts = [part for content in request.get("contents", ()) for part in content["parts"]]
    return [
        *(block for block in blocks if isinstance(block, dict) and block["type"] == "tool_result"),
        *(item for item in request.get("input", ()) if item.get("type", "").endswith("_call_output")),
        *(part for part in parts if "functionResponse" in part),
    ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        formats = {"/messages": _anthropic, "/responses": _openai, ":streamGenerateContent": _gemini}
        write = next((write for end, write in formats.items() if self.path.partition("?")[0].endswith(end)), None)
        if write is None:
            self.send_error(404)
            return
        with self.server.log.open("a") as log:
            print(json.dumps(request), file=log)
        turn = len(results_in(request))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in write(turn, self.server.next_call(turn)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def _anthropic(turn, call):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{turn}", "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": FINAL}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def _openai(turn, call):
    if call is None:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": FINAL}]}
    elif isinstance(call["input"], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{turn}", **call}
    else:
        named = {key: value for key, value in call.items() if key != "input"}
        item = {"type": "function_call", "call_id": f"call_{turn}", "arguments": json.dumps(call["input"]), **named}
    yield {"type": "response.created", "response": {"id": f"resp_{turn}"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{turn}"}}


def _gemini(turn, call):
    part = {"functionCall": {"name": call["name"], "args": call["input"]}} if call else {"text": FINAL}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
