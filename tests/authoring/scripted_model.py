"""A server on the loopback that speaks Anthropic's and OpenAI's APIs, and answers from a script."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROVIDERS = ("anthropic", "openai")


@dataclass(frozen=True)
class Reply:
    """One answer of the server: its text, or the way in which it fails."""

    text: str = ""
    status: int = 200
    cut_off: bool = False
    raw: bytes | None = None
    hangs: bool = False


RATE_LIMIT = Reply("slow down", status=429)


@dataclass
class Scripted:
    """The running server's address, and the requests that it has had."""

    address: str = ""
    requests: list[dict] = field(default_factory=list)
    """Each request's body, with its `headers` added."""

    def url(self, provider="openai"):
        return f"{self.address}/v1" if provider == "openai" else self.address

    def flags(self, provider="openai"):
        return ["--model", f"{provider}:scripted", "--base-url", self.url(provider)]


@contextmanager
def scripted_model(*script):
    """Each step is a text, a Reply, or a function from the request to one. The last step repeats."""
    model, ended = Scripted(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            model.requests.append({**request, "headers": {key.lower(): text for key, text in self.headers.items()}})
            step = script[min(len(model.requests), len(script)) - 1]
            step = step(request) if callable(step) else step
            reply = Reply(step) if isinstance(step, str) else step
            if reply.hangs:
                ended.wait()
            body = json.dumps(_body(self.path, reply)).encode() if reply.raw is None else reply.raw
            with suppress(OSError):
                self.send_response(reply.status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield model
        finally:
            ended.set()
            server.shutdown()


def _body(path, reply):
    if reply.status != 200:
        return {"type": "error", "error": {"type": "api_error", "message": reply.text}}
    if path.endswith("/messages"):
        content = [{"type": "text", "text": reply.text}]
        ending = "max_tokens" if reply.cut_off else "end_turn"
        return {"id": "m", "type": "message", "role": "assistant", "content": content, "stop_reason": ending}
    message = {"role": "assistant", "content": reply.text}
    ending = "length" if reply.cut_off else "stop"
    return {"id": "c", "object": "chat.completion", "choices": [{"message": message, "finish_reason": ending}]}
