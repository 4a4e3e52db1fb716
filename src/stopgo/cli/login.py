"""`stopgo login`: a person lets the gateway use a remote MCP server."""

import webbrowser
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread

from stopgo.cli.output import complain, report
from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.text import visible
from stopgo.hosts.mcp.remote import remote_of
from stopgo.hosts.mcp.secrets import Secrets
from stopgo.identity.logins import Login, LoginFile
from stopgo.identity.oauth import require_extra
from stopgo.identity.remote import Remote
from stopgo.ledger.state import local_folder
from stopgo.policy.folder import policy_path
from stopgo.policy.source import Source, read_source


def login(args: Namespace) -> int:
    require_extra()
    from stopgo.identity.login import log_in

    remote, file = _server_in(args)
    if args.logout:
        return _log_out(remote, file, args.json)

    def show(url: str, scopes: Sequence[str]) -> None:
        asks = f", which asks for {', '.join(scopes)}" if scopes else ""
        complain(visible(f"To log in to `{remote.name}`, open this page{asks}: {url}"))
        if not args.no_browser:
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # Some browsers block until they close.

    done = log_in(remote, _stored(file), show, args.timeout)
    with file.locked():
        file.write(done)
    renews = done.tokens.refresh is not None
    ending = "" if renews else " The provider gave no refresh token, so log in again when this one expires."
    fields = {"server": remote.name, "issuer": done.metadata.issuer, "scopes": done.scopes, "renews": renews}
    report(args.json, fields, f"Logged in to `{remote.name}`.{ending}")
    return 0


def _log_out(remote: Remote, file: LoginFile, as_json: bool) -> int:
    from stopgo.identity.grants import revoke

    with file.locked():
        stored = _stored(file)
        file.remove()
    text, revoked = f"There is no login for `{remote.name}`.", False
    if stored:
        try:
            revoke(remote, stored)
            text, revoked = f"Logged out of `{remote.name}`.", True
        except StopgoError as error:
            text = f"The login for `{remote.name}` is deleted here, but was not revoked. {error}"
    report(as_json, {"server": remote.name, "revoked": revoked}, text)
    return 1 if stored and not revoked else 0


def _stored(file: LoginFile) -> Login | None:
    with suppress(StopgoError):  # A login that cannot be read can still be replaced.
        return file.read()
    return None


def _server_in(args: Namespace) -> tuple[Remote, LoginFile]:
    source, state = _policy_and_state(args)
    servers = source.config.servers
    if (server := servers.get(args.name)) is None:
        raise StopgoError(f"There is no [servers.{args.name}] in stopgo.toml.{did_you_mean(args.name, servers)}")
    if not server.takes_login:
        raise StopgoError(f"`{args.name}` takes no login: it has no `url`, or has credentials of its own.")
    remote = remote_of(args.name, server, source.folder.path, Secrets())
    return remote, LoginFile(state, remote)


def _policy_and_state(args: Namespace) -> tuple[Source, Path]:
    if not (args.server or args.key):
        return read_source(policy_path(args.policy)), local_folder()
    from stopgo.cli.laptop import address_in, enrol, folder_for
    from stopgo.hosts.laptop.engine import source_of
    from stopgo.hosts.laptop.enrolment import Enrolment

    address = address_in(args)
    enrolment = Enrolment(address, folder_for(address))
    enrol(enrolment)
    return source_of(enrolment), enrolment.folder
