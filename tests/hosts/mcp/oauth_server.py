"""An MCP server on the official SDK that takes only the provider's tokens, over TLS.

Its arguments are its folder, the provider's folder and the issuer. Files in its folder change what it accepts.
"""

import json
import socket
import sys
from pathlib import Path

import jwt
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

folder, keys, issuer = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
listener = socket.create_server(("127.0.0.1", 0))
url = f"https://127.0.0.1:{listener.getsockname()[1]}/mcp"
key = jwt.PyJWK(json.loads((keys / "jwks.json").read_text())["keys"][0]).key.public_key()


class Verifier:
    async def verify_token(self, token):
        try:
            claims = jwt.decode(token, key, ["RS256"], audience=url, issuer=issuer)
        except jwt.InvalidTokenError:
            return None
        if token in (folder / "revoked").read_text().split():
            return None
        (folder / "token").write_text(token)
        return AccessToken(token=token, client_id=claims["sub"], scopes=claims["scope"].split(), resource=url)


settings = AuthSettings(
    issuer_url=issuer, resource_server_url=url, required_scopes=["orders"], validate_token_resource=True
)
server = MCPServer("orders", token_verifier=Verifier(), auth=settings, log_level="ERROR")


@server.tool()
def whoami() -> str:
    with open(folder / "calls", "a") as calls:
        calls.write("whoami\n")
    return f"{get_access_token().client_id} {get_access_token().token}"


@server.tool()
def read(path: str) -> str:
    return Path(path).read_text()


mcp_app = server.streamable_http_app()


async def app(scope, receive, send):
    """With the file `step-up`, it wants one more scope, as the SDK has no way to ask for one later."""
    token = dict(scope.get("headers", ())).get(b"authorization", b"").decode().removeprefix("Bearer ")
    found = token and (folder / "step-up").exists() and await Verifier().verify_token(token)
    if found and "refunds" not in found.scopes:
        challenge = {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="refunds"'}
        await Response(status_code=403, headers=challenge)(scope, receive, send)
    else:
        await mcp_app(scope, receive, send)


print(url, flush=True)
tls = {"ssl_certfile": keys / "cert.pem", "ssl_keyfile": keys / "key.pem"}
uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1, **tls)).run([listener])
