"""The commands that Docker, Compose and kubectl run in a container."""

import shlex
from itertools import takewhile

from stopgo.coding.actions.files import absolute, normal
from stopgo.coding.actions.partial import ANY, is_known
from stopgo.coding.shell.elsewhere import Kind, Mounts, elsewhere
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.options import Arguments, Syntax, parse
from stopgo.coding.shell.programs.databases import in_container
from stopgo.coding.shell.scope import Value

# These have a hundred flags that take a value, and only the few below that do not.
_SWITCHES = {
    "--detach", "--interactive", "--tty", "--no-tty", "--no-TTY", "--stdin", "--rm", "--init", "--privileged",
    "--publish-all", "--read-only", "--quiet", "--quiet-pull", "--quiet-build", "--no-deps", "--build",
    "--service-ports", "--use-aliases", "--use-api-socket", "--remove-orphans", "--no-healthcheck", "--sig-proxy",
    "--oom-kill-disable", "--disable-content-trust", "--replace", "--latest", "--dry-run", "--verbose", "--debug",
    "--compatibility", "--tls", "--tlsverify", "--all-resources", "--help",
}  # fmt: skip
_TOOL_IMAGES = ("terraform", "opentofu", "aws", "kubectl", "helm", "flyway", "liquibase", "rclone", "restic", "git")
_SHORT_VALUED = "-e -v -w -u -p -l -h -m -c -a -f -n -H"
_GROUPS = ("compose", "container")


def _syntax(words: list[Value]) -> Syntax:
    long = {word.text for word in words if word.text.startswith("--") and "=" not in word.text} - _SWITCHES - {"--"}
    return Syntax(" ".join([_SHORT_VALUED, *long]), abbreviates=False, stops=True)


def _docker(run: Invocation) -> None:
    in_container(run)
    syntax = _syntax(run.words)
    words = parse(run.words, syntax).operands
    is_compose = run.program.endswith("-compose") or words[:1] == [Value("compose")]
    if words and words[0].text in _GROUPS:
        words = parse(words[1:], syntax).operands
    if not words or words[0].text not in ("exec", "run"):
        return
    own = parse(words[1:], syntax)
    command = own.operands[1:]
    if command[:1] == [Value("--")]:
        del command[0]
    if (entrypoint := own.last("--entrypoint")) and entrypoint.text:
        command = [*map(entrypoint.having, _split(entrypoint.text)), *command]
    is_fresh = words[0].text == "run" and not is_compose and not own.has("--volumes-from")
    if is_fresh and command and command[0].text in ("env", "printenv") and not own.has("--env-file -e --env"):
        command = command if command[1:] else []  # A new container has only its image's variables.
    if is_fresh and own.operands and not entrypoint and (tool := _tool_of(own.operands[0], command)):
        command = [tool, *command]
    folder = own.last("-w --workdir")
    if command and not command[0].text.startswith("-"):
        kind: Kind = "new container" if is_fresh else "container"
        with elsewhere(run, _mounts(run, own), folder.text if folder else None, kind=kind) as inner:
            inner.run(command)


def _tool_of(image: Value, command: list[Value]) -> Value | None:
    """The program that a tool's own image starts, as `hashicorp/terraform` does."""
    name = image.text.rpartition("/")[2].partition(":")[0].removesuffix("-cli")
    return Value(name) if name in _TOOL_IMAGES and command and command[0].text != name else None


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return [ANY]


def _mounts(run: Invocation, own: Arguments) -> Mounts:
    pairs = [(*value.text.split(":"), "")[:2] for value in own.values("-v --volume")]
    for value in own.values("--mount"):
        fields = dict(field.partition("=")[::2] for field in value.text.split(","))
        target = fields.get("target") or fields.get("destination") or fields.get("dst", "")
        pairs.append((fields.get("source") or fields.get("src", ""), target))
    pairs = [(run.state.files.home if source == "~" else source, target) for source, target in pairs]
    return {
        normal(target): absolute(source, run.scope.cwd) if source[0] in "/." or not is_known(source[0]) else None
        for source, target in pairs
        if source and target
    }


def _kubectl(run: Invocation) -> None:
    in_container(run)
    before = list(takewhile(lambda word: word.text != "--", run.words))
    operands = parse(before, Syntax(_syntax(before).valued, abbreviates=False)).operands
    if any(word.text in ("exec", "run", "debug", "rsh") for word in operands[:1]):
        command = run.words[len(before) + 1 :] or (operands[2:] if operands[0].text in ("exec", "rsh") else [])
        with elsewhere(run, kind="new container" if operands[0].text == "run" else "container") as inner:
            inner.run(command)


HANDLERS = {
    **dict.fromkeys(("docker", "docker-compose", "podman", "podman-compose", "nerdctl"), _docker),
    **dict.fromkeys(("kubectl", "oc"), _kubectl),
}
