"""What many tests need: a policy folder, a tool, and the command line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import warm
from stopgo.policy.lock import write_lock
from stopgo.policy.tools import tool_from

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
STOPGO = [sys.executable, "-m", "stopgo"]
COLD = ("run", "gateway", "install", "uninstall", "serve", "doctor", "demo")
BASELINE = '@id("baseline") permit (principal, action, resource);\n'
IMPORTS = "from datetime import *; from decimal import Decimal; from typing import Iterator; from stopgo import *\n"


def write_policy(folder, rules="", *, toml="", actions=None, tools=None, baseline=True):
    """`tools` maps names to input schemas, and becomes the lock."""
    (folder / "rules").mkdir(parents=True, exist_ok=True)
    if "[review]" not in toml and ("@defer" in rules or actions):
        toml = dedent(toml) + "\n[review]\nwait = 0\n"
    (folder / "stopgo.toml").write_text(dedent(toml))
    (folder / "rules/main.cedar").write_text(dedent(rules) + "\n" + BASELINE * baseline)
    if actions is not None:
        (folder / "actions.py").write_text(IMPORTS + dedent(actions))
    if tools is not None:
        write_lock(folder, {name: tool_from({"inputSchema": schema}) for name, schema in tools.items()})
    return folder


def schema(required=(), **properties):
    """An object's schema. A property is a type's name or a schema."""
    fields = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()}
    return {"type": "object", "properties": fields, "required": list(required)}


def forbid(rule_id, action, condition, annotations=""):
    scope = f'principal, action == Action::"{action}", resource'
    return f'@id("{rule_id}") {annotations} forbid ({scope}) when {{ {condition} }};\n'


def stopgo(*arguments, env=None, cold=None, **options):
    """Run the command line in a real process. Those in COLD, and those with odd settings, start a new interpreter."""
    words = list(map(str, arguments))
    given = options.pop("input", "")
    if cold is None:
        cold = not words or words[0] in COLD
    if not cold and options.keys() <= {"cwd"} and can_fork(env):
        return warm.run(words, environment(env), options.get("cwd") or os.getcwd(), given)
    return subprocess.run(
        [*STOPGO, *words], input=given, capture_output=True, text=True, env=environment(env), **options
    )


def environment(env):
    return {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}


def can_fork(env):
    """Whether a command with these further variables can come from the warm process."""
    return all(name.startswith("STOPGO_") for name in env or ()) and warm.can_run(os.environ)


def conda_program(name):
    """The path of a program that .ci/install takes from conda-forge, or None."""
    return shutil.which(name, path=ROOT / ".tools/conda/bin") or shutil.which(name)


def json_lines(done):
    return [json.loads(line) for line in done.stdout.split("\n") if line]
