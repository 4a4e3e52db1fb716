"""The actions that a shell line gives, and the limits on reading one."""

import os
import time
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.types import Exec, Fetch, ReadFile, WriteFile
from stopgo.coding.calls import tools
from stopgo.coding.shell.builtins import BUILTINS
from stopgo.coding.shell.line import actions_of
from stopgo.coding.shell.programs import PROGRAMS
from stopgo.coding.shell.table.entries import _built_in
from stopgo.core.plain import plain
from stopgo.facts.actions import Missing
from stopgo.facts.place import Place

PLACE = Place("/home/dev/app", "/home/dev", "/home/dev/policy", "/home/dev/state")


def read(line, kind=object, place=PLACE):
    files = Files(place)
    return [action for action in actions_of(line, files.cwd, files) if isinstance(action, kind)]


def test_the_facts_of_a_program():
    *_, push = read("echo y | A=1 sudo git -C sub push -qo ci --force-w=x origin $B", Exec)[:2]
    assert (push.program, push.subcommand, push.subsubcommand) == ("git", "push", "origin")
    assert push.flags == {"-q", "-o", "--force-with-lease"}
    assert push.options == {"-C=sub", "-o=ci", "--force-with-lease=x"}
    assert (push.operand_text, push.complete, push.directory) == ("push origin *", False, "/home/dev/app/sub")
    assert (push.variables, push.wrappers, push.input_from) == ({"A"}, {"sudo"}, {"echo"})


def test_what_is_known_of_a_path_is_kept():
    (file,) = read('cat ~/"$folder"/notes.txt', ReadFile)
    assert isinstance(file.path, Missing)
    assert (file.name, file.pattern) == ("notes.txt", "/home/dev/*/notes.txt")
    assert (file.within, file.bounded) == ({"home"}, False)
    (folder,) = read("rm -r ..", WriteFile)
    assert (folder.path, folder.operation) == ("/home/dev", "delete")
    assert folder.contains == {"home", "workspace", "policy", "state"}


def test_a_host_may_not_say_where_it_is():
    inside, home, above = read("rm -r a ~/b ../c", WriteFile, Place())
    assert (inside.pattern, inside.within, home.pattern, home.within) == ("./a", {"workspace"}, "~/b", {"home"})
    assert isinstance(inside.path, Missing)
    assert (above.within, above.bounded) == (set(), False)


def test_the_facts_of_a_request():
    (fetch,) = read("curl -sd a=1 'http://u:p@0x7f.1:8080/a/../%62?q=1'", Fetch)
    assert (fetch.scheme, fetch.host, fetch.port, fetch.path, fetch.method) == ("http", "127.0.0.1", 8080, "/b", "POST")


def test_a_replay_never_looks_at_the_disk(monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "scandir", "listdir", "readlink", "access"):
            patch.delattr(os, name)
        actions = read("cd -P /tmp; cp * a; git checkout x; rm -r ../b")
    assert actions


HUGE = {
    "long": "a" * (2 << 20),
    "subshells": "( " * 5000,
    "brackets": "(" * 5000,
    "substitutions": "$(" * 5000,
    "arithmetic": "$((" * 30 + "a" + ") )" * 30,
    "parameters": "${a:-" * 5000,
    "wrappers": "env " * 5000 + "ls",
    "evals": "eval " * 5000 + "ls",
    "braces": "echo " + "{a,b}" * 40,
    "doubling": "a=aaaaaaaa; " + "a=$a$a; " * 60,
    "recursion": "f() { f; f; }; f",
    "loops": "for a in 1 2 3 4 5 6 7 8 9; do " * 12 + ":" + "; done" * 12,
    "files": "rm " + " ".join(map(str, range(5000))),
    "pieces": "a\\a" * 300_000,
    "variables": "".join(f"v{number}=1; " for number in range(20_000)),
}


@pytest.mark.parametrize("line", HUGE.values(), ids=HUGE)
def test_past_a_limit_the_program_is_undetermined_and_quickly(line):
    start = time.process_time()
    assert not read(line, Exec)[-1].determined
    assert time.process_time() - start < 2


@pytest.mark.parametrize("delimiter", ["'EOF'", "EOF"])
def test_a_long_heredoc_passes(pack, delimiter):
    body = 'print("it\'s (a) line of {code}", [1, 2], "\\n", "$name")\n' * 12_000
    assert pack(f"cat > big.py <<{delimiter}\n{body}EOF") == "permit"


FRAGMENTS = [
    *" \t\n;&|()<>{}[]$`'\"\\#=*?~!/-,:@%\0é\ud800",
    *["..", "<<E\n", "\nE\n", "$(", "${", "$((", "))", "$'\\", "a=", "$a", "f() ", "--", "{}", "://", "file:", "%s"],
    *(f" {word} " for word in ["if", "then", "fi", "for", "in", "do", "done", "while", "case", "esac", "[[", "]]"]),
]


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
@pytest.mark.slow
def test_no_text_crashes_the_reading(text):
    assert_sound(read(text))
    keys = ("command", "file_path", "path", "pattern", "glob", "include", "url", "prompt", "workdir")
    for reader in tools.READERS:
        assert_sound(reader(dict.fromkeys(keys, text), Files(Place("/nonexistent/app", local=True))))


def assert_sound(actions):
    for action in actions:
        for fact in vars(action).values():
            if not isinstance(fact, Missing):
                value = plain(fact)
                "".join(value if isinstance(value, list) else str(value)).encode()  # No mark of a hole is left.


@settings(max_examples=10)
@given(st.data())
@pytest.mark.slow
def test_no_arguments_crash_a_known_program(data):
    random = data.draw(st.randoms(use_true_random=True))
    common = ["a", "''", "-", "--", "$x", "-c", "-r", "*", "a:b", "a=b", "run", "exec", "push", "checkout", "{}", "/"]
    syntaxes = {name: program.syntax for name, program in PROGRAMS.items()} | {n: b[0] for n, b in BUILTINS.items()}
    for name, syntax in syntaxes.items():
        words = random.choices([*common, *syntax.takes], k=random.randrange(5))
        assert_sound(read(" ".join([name, *words])))


def test_no_arguments_crash_a_row_of_the_table():
    random = Random(0)
    common = ["a", "''", "-", "--", "$x", "-f", "-v", "a:b", "@", "a=b", "run", "exec", "add", "delete", "create", "/"]
    for name in [*_built_in(), "unknown"]:
        assert_sound(read(" ".join([name, *random.choices(common, k=random.randrange(6))])))


def test_a_carried_command_is_marked_and_touches_no_file_here():
    line = "ssh host 'docker exec -u root db cat /etc/hosts > copy'"
    assert [(run.program, run.remote) for run in read(line, Exec)] == [("cat", True), ("docker", True), ("ssh", False)]
    assert not read(line, ReadFile | WriteFile)


def test_a_command_that_only_the_cross_check_finds_is_undetermined(monkeypatch):
    from stopgo.coding.actions.files import Files
    from stopgo.coding.shell import line, parser
    from stopgo.facts.place import Place

    monkeypatch.setattr(parser.Parser, "statement", lambda self: None)
    assert [action.determined for action in line.actions_of("make", "/app", Files(Place()))] == [False]
