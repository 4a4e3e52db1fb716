"""From a remote server's settings to its transport and its credentials."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.hosts.mcp.http import HttpTransport
from stopgo.hosts.mcp.secrets import Secrets, without_own_secrets
from stopgo.hosts.mcp.transport import Receiver, Transport
from stopgo.identity.logins import LoginFile
from stopgo.identity.network import Network
from stopgo.identity.oauth import ClientCredentials, StoredLogin
from stopgo.identity.remote import Credentials, Remote, TokenCommand, TokenFile
from stopgo.ledger.state import local_folder
from stopgo.policy.config import Server
from stopgo.policy.identity import OAuth, is_safe_url


def remote_connector(
    name: str, server: Server, folder: Path, state: Path | None, secrets: Secrets
) -> Callable[[Receiver], Transport]:
    remote = remote_of(name, server, folder, secrets)
    expand = partial(secrets.expand, where=f"Server `{name}`", secret=False)
    credentials: Credentials
    if server.token_file:
        credentials = TokenFile(folder / Path(expand(server.token_file)).expanduser())
    elif server.token_command:
        command = list(map(expand, server.token_command))
        credentials = TokenCommand(command, server.token_seconds, folder, without_own_secrets(os.environ))
    elif remote.oauth.grant == "client_credentials":
        credentials = ClientCredentials(remote)
    elif server.takes_login and is_safe_url(remote.url):
        credentials = StoredLogin(remote, LoginFile(state or local_folder(), remote))
    else:
        credentials = Credentials()
    return partial(HttpTransport, remote, credentials, secrets)


def remote_of(name: str, server: Server, folder: Path, secrets: Secrets) -> Remote:
    expand = partial(secrets.expand, where=f"Server `{name}`")
    url = expand(server.url or "")
    if server.oauth and not is_safe_url(url):
        raise StopgoError(f"Server `{name}` uses OAuth, so its `url` must start with https://, or be on this machine.")
    headers = {key: expand(value) for key, value in server.headers.items()}
    oauth = server.oauth or OAuth()
    if oauth.client_id:
        oauth = replace(oauth, client_id=expand(oauth.client_id, secret=False))
    if oauth.client_secret:
        oauth = replace(oauth, client_secret=expand(oauth.client_secret))
    secrets.notice({**headers, "client_secret": oauth.client_secret or ""})
    # The environment's proxy is not assumed, since it may not reach a server inside the company.
    return Remote(name, url, headers, Network(folder, server.ca_file, expand(server.proxy or "")), oauth)
