"""`npm pkg set` and its like, which edit a manifest without naming the file."""

import re

from stopgo.coding.actions.manifests import NPM_TABLES
from stopgo.coding.actions.packages import package_in
from stopgo.coding.actions.partial import is_known
from stopgo.coding.shell.invocation import Invocation
from stopgo.coding.shell.options import Syntax
from stopgo.coding.shell.scope import Value
from stopgo.coding.shell.table.patterns import Subject

_DECIDES_TESTS = re.compile(r"scripts(\.test(:.*)?)?|(jest|mocha)(\..*)?")
_REDIRECTS_PACKAGES = ("overrides", "resolutions", "pnpm")


def note_manifest_keys(run: Invocation, syntax: Syntax) -> None:
    if run.program == "go" and Subject(run.words, syntax).may_match(["mod edit -require|-replace|-tool"]):
        run.write([Value("go.mod")])
    if run.program not in ("npm", "pnpm", "bun"):
        return
    subject = Subject(run.words, syntax)
    for verb in ("set", "delete"):
        pattern = f"pm pkg {verb}" if run.program == "bun" else f"pkg {verb}"
        # An unknown subcommand is judged as an install already.
        for operand in subject.after(pattern) if any(each.text == "pkg" for each in subject.operands) else ():
            _note_key(run, operand.text, is_set=verb == "set")


def _note_key(run: Invocation, text: str, *, is_set: bool) -> None:
    key, _, value = text.partition("=")
    key = re.sub(r"""["'\]]""", "", key).replace("[", ".")
    table, _, name = key.partition(".")
    if is_set and table in NPM_TABLES and name:
        run.packages |= {package_in("npm", f"{name}@{value}")} - {""}
    elif not is_known(key) or _DECIDES_TESTS.fullmatch(key) or (is_set and table in NPM_TABLES + _REDIRECTS_PACKAGES):
        run.write([Value("package.json")])
