"""Programs that make requests, and the files that they send and save."""

import posixpath
import re

from stopgo.coding.actions.partial import ANY, ONE, SOME
from stopgo.coding.actions.types import Fetch
from stopgo.coding.actions.urls import requests
from stopgo.coding.shell.elsewhere import elsewhere
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Arguments, Syntax, parse
from stopgo.coding.shell.programs.interpreters import run_shell
from stopgo.coding.shell.programs.writers import destinations
from stopgo.coding.shell.scope import Scope, Value, joined
from stopgo.core.errors import Unknown

_CURL_DATA = "-d --data --data-binary --data-ascii --data-urlencode --json -F --form"
_CURL_BODY = f"{_CURL_DATA} --data-raw --form-string"
_CURL_WRITES = "-D --dump-header -c --cookie-jar --trace --trace-ascii --stderr"
_CURL_REROUTES = "-K --config --resolve --connect-to --unix-socket"
_CURL = Syntax(
    f"{_CURL_BODY} {_CURL_WRITES} {_CURL_REROUTES} -o --output --output-dir -T --upload-file -X --request -H --header "
    "-A --user-agent -e --referer -u --user -b --cookie -m --max-time --connect-timeout -w --write-out -x --proxy "
    "--url --retry --retry-delay --retry-max-time --max-redirs -r --range -C --continue-at -E --cert --key --cacert "
    "--proto --limit-rate --noproxy --oauth2-bearer --interface -U -y -Y -z",
    "--head --get --remote-name --remote-name-all",
)
_WGET = Syntax(
    "-O --output-document -o --output-file -a -P --directory-prefix -i --input-file --post-file --post-data "
    "--body-file --body-data --method --header -U --user-agent -T --timeout -t --tries -e --user --password -l -A -R"
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LOCAL_COMMAND = re.compile(r"(?is)(?:proxy|local|knownhosts)command[\s=]+(.*)")
_REMOTE = re.compile(r"([^/:]+):(.*)", re.DOTALL)


def _saved_name(url: Value) -> str:
    return posixpath.basename(re.split(f"[?#{ONE}]", url.text)[0]) or SOME


def _is_this_machine(run: Invocation, url: str) -> bool:
    try:
        return all(isinstance(each, Fetch) and each.host in _LOOPBACK for each in requests(url, "GET", run.state.files))
    except Unknown:
        return False


def _request(run: Invocation, url: str, method: str) -> None:
    run.fetch(url, method)
    if method.upper() == "DELETE" and not _is_this_machine(run, url):
        run.effects.add("destroys_data")


def _curl(run: Invocation) -> None:
    arguments = run.arguments
    urls = [*run.operands, *arguments.values("--url")]
    implied = [("-I --head", "HEAD"), ("-G --get", "GET"), ("-T --upload-file", "PUT"), (_CURL_BODY, "POST")]
    method = arguments.last("-X --request") or Value(next((name for on, name in implied if arguments.has(on)), "GET"))
    for url in urls:
        _request(run, url.text, method.text)
    if arguments.has(_CURL_REROUTES):
        _request(run, ANY, method.text)
    run.read(arguments.values("-T --upload-file -K --config"))
    for data in arguments.values(f"{_CURL_DATA} -H --header"):
        if found := re.match(r'(?:[\w.-]*@|[\w.-]+=[@<])"?([^;"]+)', data.text):
            run.read([data.having(found[1])])
    run.write(arguments.values(_CURL_WRITES))
    saved = [value.text for value in arguments.values("-o --output")]
    if arguments.has("-O --remote-name --remote-name-all"):
        saved += map(_saved_name, urls)
    folder = arguments.last("--output-dir")
    run.write(Value(f"{folder.text}/{name}" if folder else name) for name in saved)


def _wget(run: Invocation) -> None:
    arguments = run.arguments
    method = arguments.last("--method") or Value("POST" if arguments.has("--post-file --post-data") else "GET")
    for url in run.operands:
        _request(run, url.text, method.text)
    if arguments.has("-i --input-file"):
        run.fetch(ANY, method.text)
    run.read(arguments.values("-i --input-file --post-file --body-file"))
    run.write(arguments.values("-O --output-document -o --output-file -a"))
    if not arguments.has("-O --output-document --spider"):
        folder = arguments.last("-P --directory-prefix") or Value(".")
        run.write(Value(f"{folder.text}/{_saved_name(url)}") for url in run.operands)


def _httpie(run: Invocation) -> None:
    operands = list(run.operands)
    method = operands.pop(0).text if operands and re.fullmatch("[A-Z]+", operands[0].text) else None
    for url in operands[:1]:
        spelt = re.sub("^:", "localhost:", url.text)
        whole = f"https://{spelt}" if run.program == "https" and "://" not in spelt else spelt
        _request(run, whole, method or (ANY if operands[1:] or run.streams.input else "GET"))
    run.read(item.having(found[1]) for item in operands[1:] if (found := re.match(r"[\w-]*:?=?@([^;]+)", item.text)))
    run.write(run.arguments.values("-o --output"))


def _run_local_commands(run: Invocation, arguments: Arguments) -> None:
    """Some options of ssh name a command that runs on this machine."""
    for option in arguments.values("-o"):
        if found := _LOCAL_COMMAND.match(option.text):
            run.run_script(option.having(found[1]))


def _copy(run: Invocation) -> None:
    _run_local_commands(run, run.arguments)
    for shell in run.arguments.values("-e --rsh"):
        run.run_script(shell)
    if len(run.operands) < 2:
        return
    arguments = run.arguments
    *sources, target = run.operands
    recursive = arguments.has("-r -a --recursive --archive")
    for operand in run.operands:
        if found := _REMOTE.fullmatch(operand.text):
            url = operand.text if found[2].startswith("//") else f"ssh://{found[1]}/{found[2]}"
            run.fetch(url, "PUT" if operand is target else "GET")
    local = [source for source in sources if not _REMOTE.fullmatch(source.text)]
    run.read(local, recursive=recursive)
    if arguments.has("--remove-source-files"):
        run.write(local, "move", recursive=recursive)
    deletes = any(flag.startswith("--del") for flag in arguments.flags) and not arguments.has("-n --dry-run")
    if _REMOTE.fullmatch(target.text):
        if deletes:
            run.effects.add("destroys_data")
    else:
        # To rsync, a final slash means the folder's content.
        names = [source.having(re.sub(r"^[^/:]+:|(?<=/)$", "./", source.text)) for source in sources]
        run.write(destinations(run, names, target), "delete" if deletes else "write", recursive=recursive)


def _ssh(run: Invocation) -> None:
    if not run.operands:
        return
    # Options may also follow the host. What is left is joined, and given to the remote shell.
    later = parse(run.operands[1:], _SSH)
    command = later.operands
    _run_local_commands(run, run.arguments)
    _run_local_commands(run, later)
    port = run.arguments.last("-p") or later.last("-p")
    url = f"ssh://{run.operands[0].text.removeprefix('ssh://')}{f':{port.text}' if port else ''}"
    run.fetch(url, "CONNECT")
    # Another port of this machine mostly leads to a virtual one.
    if command and (not port or port.text == "22") and _is_this_machine(run, url):
        run.run_script(joined(command), Scope(run.state.files.home))
        return
    with elsewhere(run, kind="machine") as inner:
        if command:
            inner.run_script(joined(command))
        elif not run.arguments.has("-N -W -G -O"):
            run_shell(inner)


_SSH = Syntax("-i -o -p -l -F -J -L -R -D -b -c -E -m -S -W", stops=True)


PROGRAMS = {
    **named("curl", _CURL, _curl),
    **named("wget wget2", _WGET, _wget),
    **named("http https xh", Syntax("-o --output -a --auth -A --session --timeout"), _httpie),
    **named("scp", Syntax("-i -o -P -F -J -l -c -S"), _copy),
    **named("rsync", Syntax("-e --rsh --exclude --include -f --filter --exclude-from", "--recursive --archive"), _copy),
    **named("ssh", _SSH, _ssh),
}
