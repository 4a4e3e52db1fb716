"""The files that redirects open, and what they feed to a command."""

import re
from dataclasses import replace

from stopgo.coding.actions.edits import Edit
from stopgo.coding.actions.partial import ANY
from stopgo.coding.actions.urls import requests
from stopgo.coding.shell.expansion import PIPE, Expander
from stopgo.coding.shell.scope import Value
from stopgo.coding.shell.state import Streams
from stopgo.coding.shell.syntax import Redirect, Text

STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")


def redirected(redirects: list[Redirect], expander: Expander, held: list[tuple[str, str]] | None = None) -> Streams:
    """Report the files that the redirects open, and return the streams that the command then has.

    With `held`, the operator and the path of each file that takes the output go there, for `write_printed`.
    """
    streams = expander.streams
    state = expander.state
    cwd = expander.scope.cwd
    for redirect in redirects:
        operator = redirect.operator
        fed = None
        if operator == "<<<":
            body = expander.text(redirect.target)
            fed = body.having(f"{body.text}\n")
        elif operator.startswith("<<"):
            fed = expander.text((Text("", True), *redirect.target))  # The empty quote keeps a `~` from expanding.
        for target in [] if fed else expander.words([redirect.target]):
            if operator in ("<&", ">&") and re.fullmatch(r"[0-9]*-?", target.text):
                fed = Value(ANY, streams.input.sources if streams.input else frozenset())
            elif socket := re.fullmatch(r"/dev/(tcp|udp)/([^/]+)/([^/]+)", target.text):
                state.add(requests(f"{socket[1]}://{socket[2]}:{socket[3]}", "CONNECT", state.files))
                fed = Value(ANY, frozenset([f"/dev/{socket[1]}"]))
            elif target.text not in STDIN_NAMES[1:]:
                if operator in ("<", "<>"):
                    state.add(state.files.reads(target.text, cwd))
                    fed = Value(ANY, target.sources, is_file=target.text != PIPE)
                if held is not None and operator in (">", ">>", ">|") and redirect.descriptor in ("", "1"):
                    held.append((operator, target.text))
                elif ">" in operator:
                    state.add(state.files.writes(target.text, cwd))
        if fed and operator.startswith("<") and redirect.descriptor in ("", "0"):
            streams = replace(streams, input=fed)
        if ">" in operator and redirect.descriptor in ("", "1"):
            streams.output.append(Value(ANY))  # The output may come back by another descriptor, but not for sure.
            streams = replace(streams, readers=())
    return streams


def write_printed(held: list[tuple[str, str]], printed: list[Value], expander: Expander) -> None:
    """Report the writes that `redirected` held back, now that what the command prints is known."""
    text = printed[0].text if len(printed) == len(held) == 1 else ANY
    for operator, path in held:
        edit = Edit(appended=text) if operator == ">>" else Edit(text=text)
        expander.state.add(expander.state.files.writes(path, expander.scope.cwd, edit=edit))
