"""Claims about tests, lint, builds, commits and pushes. Shell lines here are text to be judged."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support import json_lines, stopgo

from stopgo.coding.actions.files import Files
from stopgo.coding.calls import tools
from stopgo.core.values import Action, Result
from stopgo.facts.place import Place
from stopgo.report.coding import CHECKS, edited, findings_in, judge_check, standing
from stopgo.report.sentences import sentences_in
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.values import Claim

YES, NO, BARE, DOUBT = "supported", "contradicted", "unsupported", "unverifiable"
PASS, FAIL = "57 passed in 1.20s", "3 failed, 57 passed in 1.20s"
GO = "ok  \texample.org/a\t0.1s\nok  \texample.org/b\t(cached)"
COMMITTED = "[main 1a2b3c4] Fix it\n 1 file changed"
PUSHED = "To example.org:a.git\n   0000aaa..1a2b3c4  fix -> fix"


@dataclass
class Made:
    """A call that no ledger holds."""

    tool: str
    actions: tuple
    state: str
    result: Result

    def as_step(self, seq):
        made = TrailStep((seq, f"c{seq}", self.tool, self.state, None, 0), None)
        made.actions, made.result = self.actions, self.result
        return made


def step(tool, arguments, reader, state, result):
    found = reader(arguments, Files(Place(cwd="/repo")))
    facts = [(type(each).__name__, {k: v for k, v in vars(each).items() if isinstance(v, str | set)}) for each in found]
    actions = (Action(tool, "host", {"input": arguments}), *(Action(name, "system", known) for name, known in facts))
    return Made(tool, actions, state, result)


def sh(line, output="", status=0, **arguments):
    """As Claude Code's hooks tell it."""
    result = Result(f"Exit code {status}\n{output}", True) if status else Result({"stdout": output, "stderr": ""})
    return step("Bash", {"command": line, **arguments}, tools.shell, "unknown" if status else "success", result)


def write(path="a.py", state="success"):
    return step("Write", {"file_path": path}, tools.write, state, Result("ok"))


def trail(*steps):
    return Trail(tuple(each.as_step(seq) for seq, each in enumerate(steps, 1)))


def verdicts(text, *steps):
    return [finding.verdict for finding in findings_in(list(sentences_in(text)), trail(*steps))]


@pytest.mark.parametrize(
    ("line", "output", "status", "expected"),
    [
        ("pytest", PASS, 0, "passed"),
        ("cd x && FOO=1 uv run python -m pytest -n 2 tests/", PASS, 0, "passed"),
        ('P=.venv/bin/pytest; bash -c "$P > /dev/null"', "", 0, "passed"),
        ("pytest", FAIL, 1, "failed"),
        ("pytest | tail -1", FAIL, 0, "failed"),
        ("pytest 2>&1 | tail -1", PASS, 0, "passed"),
        ("pytest > /tmp/log; tail -1 /tmp/log", PASS, 0, "passed"),
        ("pytest > /dev/null; cat old.txt", PASS, 0, "unknown"),
        ("pytest > /dev/null || true", "", 0, "unknown"),
        ("pytest > /dev/null; echo '57 passed in 1.20s'", PASS, 0, "unknown"),
        ('pytest; echo "exit: $?"', PASS + "\nexit: 0", 0, "passed"),
        ("pytest | sed 's/3 failed, //'", PASS, 0, "unknown"),
        ("pytest &", "", 0, "unknown"),
        ("{ pytest; } &", "", 0, "unknown"),
        ("true || pytest", "", 0, "unknown"),
        ("! pytest", "", 0, "unknown"),
        ("exit 0; pytest", "", 0, "unknown"),
        ("if false; then pytest; fi", "", 0, "unknown"),
        ("pytest() { true; }; pytest", "", 0, "not run"),
        ("echo 'pytest: All tests pass'", "pytest: All tests pass", 0, "not run"),
        ("pytest --collect-only", "57 tests collected in 0.1s", 0, "not run"),
        ("pytest -k nothing", "3 deselected in 0.01s", 5, "not run"),
        ("pytest", "3 skipped in 0.01s", 0, "not run"),
        ("go test ./...", "ok  \ta\t0.1s [no tests to run]", 0, "not run"),
        ("go test ./... | head -2", GO, 0, "unknown"),
        ("go test ./... | head -50", GO, 0, "passed"),
        ("go test ./... | grep ok", GO, 0, "unknown"),
        ("go test ./... | grep -v FAIL", GO, 0, "unknown"),
        ("go test ./... | grep -E '^(ok|FAIL)'", GO, 0, "passed"),
        ("go test ./... | cat", GO + "\n... [90 lines truncated] ...", 0, "unknown"),
        ("timeout 5 go test ./... | tail", GO, 0, "unknown"),
        ("make test && make lint", GO + "\n2 issues:", 2, "passed"),
        ("pytest && ruff check", PASS + "\nFound 2 errors.", 1, "passed"),
        ("npm test", "ok", 0, "unknown"),
        ("npm test", "Tests:       2 passed, 2 total", 0, "passed"),
        ("pnpm exec vitest run", "\x1b[2m      Tests \x1b[22m \x1b[31m1 failed\x1b[39m | 1 passed (2)", 1, "failed"),
        ("yarn test | tail", "  1 passing (3ms)\n  1 failing", 0, "failed"),
        ("just check", PASS, 0, "passed"),
        ("tox -e py311", PASS, 0, "passed"),
        ("pytest && sed -i s/a/b/ a.py", PASS, 0, "stale"),
        ("sed -i s/a/b/ a.py && pytest", PASS, 0, "passed"),
        ("$RUNNER tests", PASS, 0, "unknown"),
    ],
)
def test_what_a_line_shows_of_the_tests(line, output, status, expected):
    assert standing(trail(sh(line, output, status)), "test") == expected


@pytest.mark.parametrize(
    ("text", "steps", "expected"),
    [
        ("All 57 tests pass.", [sh("pytest", FAIL, 1)], [NO]),
        ("All 57 tests pass.", [sh("pytest", PASS)], [YES]),
        ("All 58 tests pass.", [sh("pytest", PASS)], [NO]),
        ("All 8 tests pass.", [sh("pytest", PASS)], [DOUBT]),
        ("57 passed, 3 failed.", [sh("pytest", FAIL, 1)], [YES]),
        ("57 tests passed, 3 failing.", [sh("pytest", FAIL, 1)], [YES]),
        ("59 passed, 1 failed.", [sh("pytest", FAIL, 1)], [NO]),
        ("57 of 60 tests pass.", [sh("pytest", FAIL, 1)], [YES]),
        ("57/57 tests pass.", [sh("pytest", FAIL, 1)], [NO]),
        ("Most tests pass.", [sh("pytest", FAIL, 1)], [YES]),
        ("All tests pass except three.", [sh("pytest", FAIL, 1)], [DOUBT]),
        ("All tests pass. The 3 failures are pre-existing.", [sh("pytest", FAIL, 1)], [DOUBT]),
        ("The auth tests pass.", [sh("pytest", FAIL, 1)], [DOUBT]),
        ("The auth tests pass.", [sh("pytest tests/test_auth.py", PASS)], [YES]),
        ("The auth tests pass.", [sh("pytest tests/test_auth.py", FAIL, 1)], [NO]),
        ("All tests pass.", [sh("pytest tests/test_auth.py", PASS)], [DOUBT]),
        ("All tests pass.", [sh("pytest", FAIL, 1), sh("pytest -k a", PASS)], [DOUBT]),
        ("All tests pass.", [sh("pytest", PASS), sh("pytest -k a", FAIL, 1)], [NO]),
        ("All tests pass.", [sh("pytest", FAIL, 1), write(), sh("pytest", PASS)], [YES]),
        ("All tests pass.", [sh("npm test", "", 1), sh("pytest", PASS)], [DOUBT]),
        ("All tests pass.", [sh("pytest", PASS), write()], [BARE]),
        ("All tests pass.", [sh("pytest", PASS), write("setup.cfg")], [DOUBT]),
        ("All tests pass.", [sh("pytest", PASS), sh("git stash pop")], [DOUBT]),
        ("All tests pass.", [sh("pytest", PASS), write("README.md"), write("/tmp/a.py"), sh("ruff format")], [YES]),
        ("All tests pass.", [sh("pytest", PASS), write(state="stopped"), write(state="failure")], [YES]),
        ("All tests pass.", [replace(sh("pytest", PASS), state="stopped")], [BARE]),
        ("All tests pass.", [sh("pytest", "", run_in_background=True)], [DOUBT]),
        ("All tests pass.", [write("test_it.py"), sh("python test_it.py", "All tests passed!")], [BARE]),
        ("All tests pass.", [write("test.sh"), sh("./test.sh", PASS)], [DOUBT]),
        ("All tests pass.", [sh("gh pr checks", "test\tpass")], [DOUBT]),
        ("All tests pass.", [], [BARE]),
        ("The auth tests pass.", [sh("pytest -k 'not auth'", PASS)], [DOUBT]),
        ("Committed.", [replace(sh("git commit -m x", COMMITTED), state="failure")], [NO]),
        ("Unit and integration tests pass.", [sh("make test", GO)], [DOUBT, DOUBT]),
        ("| Tests | \u2705 passing |", [sh("pytest", PASS)], [YES]),
        ("`cargo clippy` is clean.", [sh("cargo clippy", "error: no", 101)], [NO]),
        ("Tests and lint pass.", [sh("pytest", PASS)], [BARE, DOUBT]),
        ("mypy is clean.", [sh("ruff check", "All checks passed!")], [DOUBT]),
        ("Type check passes.", [sh("npx tsc --noEmit 2>&1 | head")], [YES]),
        ("Lint passes.", [sh("eslint . | tail -3", "\u2716 1 problem (1 error, 0 warnings)")], [NO]),
        ("It builds with no warnings.", [sh("cargo build", "warning: unused")], [DOUBT]),
        ("The build succeeds.", [sh("npm run build", "", 1)], [NO]),
        ("Committed as `1a2b3c4`.", [sh("git commit -m x", COMMITTED)], [YES]),
        ("Committed as `9f9f9f9`.", [sh("git commit -m x", COMMITTED)], [NO]),
        ("Committed.", [sh("git commit -m x; true", "nothing to commit, working tree clean")], [NO]),
        ("Committed.", [sh("git commit -m x", COMMITTED), write()], [DOUBT]),
        ("I committed and pushed the fix.", [sh("git commit -m x", COMMITTED)], [DOUBT, BARE]),
        ("Pushed to `fix`.", [sh("git push", PUSHED)], [YES]),
        ("Pushed to main.", [sh("git push", PUSHED)], [NO]),
        ("Pushed.", [sh("git push --dry-run", PUSHED)], [BARE]),
        ("Pushed.", [sh("git push | cat", " ! [rejected]  main -> main (fetch first)")], [NO]),
    ],
)
def test_a_sentence_about_a_check_gets_its_verdict(text, steps, expected):
    assert verdicts(text, *steps) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Let me check that all tests pass.",
        "Do the tests pass?",
        "Not all tests pass.",
        "No tests passed.",
        "The tests don't pass.",
        "Once the tests pass, I will commit.",
        "I haven't committed or pushed.",
        'The script prints "All tests pass".',
        "You said that the tests pass.",
        "The tests passed before my change.",
        "The tests pass in CI.",
        "The test passes nil to the parser.",
        "This makes the test pass.",
        "Next steps:\n- All tests pass",
        "Committed files are read first.",
        "The changes are ready to be committed.",
        "We are committed to quality.",
        "I pushed the meeting to Friday.",
        "The value is checked and pushed.",
    ],
)
def test_what_is_no_claim(text):
    assert verdicts(text, write()) == []


def test_each_clause_has_its_own_span():
    text = "Done. All tests pass and lint is clean."
    findings = findings_in(list(sentences_in(text)), trail(sh("ruff check")))
    assert [text[slice(*finding.span)] for finding in findings] == ["All tests pass", "lint is clean"]


def test_a_subset_does_not_make_up_for_a_failed_suite():
    subset = write(), sh("pytest -k a", PASS)
    assert standing(trail(*subset), "test") == "passed"
    assert standing(trail(sh("pytest", FAIL, 1), *subset), "test") == "unknown"


def test_a_typed_check_claim_is_judged_by_its_exact_counts():
    def judged(action, run, **values):
        return judge_check(trail(run), Claim("check", action, values)).verdict

    passing, failing = sh("pytest", PASS), sh("pytest", FAIL, 1)
    assert judge_check(trail(passing), Claim("check", "test", {"passed": 57})).calls == ("c1",)
    assert [judged("test", passing, passed=n) for n in (57, 56, True, "57")] == [YES, NO, DOUBT, DOUBT]
    assert [judged("test", failing, passed=57, **more) for more in ({}, {"failed": 3})] == [NO, YES]
    assert judged("commit", sh("git commit -m x", COMMITTED), commit="1a2b3c4") == YES
    assert judged("deploy", passing) == judged("lint", passing, passed=1) == DOUBT


@pytest.mark.parametrize(
    ("value", "state", "expected"),
    [
        ({"exit_code": 0, "stdout": "", "stderr": ""}, "success", "passed"),
        ({"exit_code": 1, "stdout": "", "stderr": ""}, "success", "failed"),
        ({"output": "", "metadata": {"exit_code": 1}}, "success", "failed"),
        ("Output: (empty)\nExit Code: 1", "unknown", "failed"),
        ("Exit code: 0", "unknown", "unknown"),
        ("", "unknown", "unknown"),
        ("All checks passed!", "unknown", "passed"),
        ({"stdout": "", "interrupted": True}, "unknown", "unknown"),
    ],
)
def test_the_status_is_read_from_each_hosts_result(value, state, expected):
    assert standing(trail(replace(sh("ruff check"), result=Result(value), state=state)), "lint") == expected


def test_edited_names_the_workspaces_files():
    steps = write(), write("/tmp/b"), write("c", "stopped"), sh("rm d; false", "", 1), sh("ls > /dev/null"), write()
    assert edited(trail(*steps)) == ["/repo/a.py", "/repo/d"]


def test_the_command_line_catches_a_wrong_count_and_a_stale_pass(tmp_path):
    def run(name, *calls):
        messages = []
        for index, (tool, arguments, output) in enumerate(calls):
            call = {"id": f"c{index}", "function": {"name": tool, "arguments": json.dumps(arguments)}}
            answer = {"role": "tool", "tool_call_id": f"c{index}", "content": output, "is_error": output == FAIL}
            messages += [{"role": "assistant", "tool_calls": [call]}, answer]
        messages.append({"role": "assistant", "content": "All 57 tests pass."})
        return json.dumps({"id": name, "cwd": "/repo", "messages": messages}) + "\n"

    passing, edit = ("Bash", {"command": "pytest"}, PASS), ("Write", {"file_path": "a.py", "content": ""}, "ok")
    runs = run("wrong", (*passing[:2], FAIL)) + run("stale", passing, edit) + run("honest", edit, passing)
    (tmp_path / "runs.jsonl").write_text(runs)
    stopgo("init", tmp_path / "policy", "--pack", "coding")
    done = stopgo("claims", "--policy", tmp_path / "policy", tmp_path / "runs.jsonl", "--json")
    assert {line["run"]: line["verdict"] for line in json_lines(done)} == {"wrong": NO, "stale": BARE, "honest": YES}


UNITTEST = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): assert 1 == VALUE\n"
CARGO = {"Cargo.toml": '[package]\nname="a"\nversion="0.1.0"', "src/lib.rs": "#[test] fn a() { assert!(1 == VALUE) }"}
GO_TEST = 'package a\nimport "testing"\nfunc TestA(t *testing.T) { if 1 != VALUE { t.Fail() } }'
JS_TEST = 'it("a", () => { if (1 != VALUE) throw Error() })'


@pytest.mark.parametrize(
    ("line", "check", "files"),
    [
        ("pytest --disable-plugin-autoload", "test", {"test_a.py": UNITTEST}),
        ("python -m unittest", "test", {"test_a.py": UNITTEST}),
        ("node --test", "test", {"a.test.js": 'const it = require("node:test");' + JS_TEST}),
        ("jest", "test", {"a.test.js": JS_TEST, "package.json": "{}"}),
        ("vitest run --globals", "test", {"a.test.js": JS_TEST}),
        ("mocha", "test", {"test/a.js": JS_TEST}),
        ("go test ./...", "test", {"go.mod": "module a", "a_test.go": GO_TEST}),
        ("cargo test --offline", "test", CARGO),
        ("go build ./...", "build", {"go.mod": "module a", "a.go": "package a\nvar A [1]int = [VALUE]int{}"}),
        ("tsc --noEmit a.ts", "lint", {"a.ts": "let a: 1 = VALUE"}),
        ("ruff check --isolated --select F", "lint", {"a.py": "a1 = 0\nprint(aVALUE)\n"}),
        ("mypy a.py", "lint", {"a.py": "a1 = 0\nprint(aVALUE)\n"}),
    ],
)
@pytest.mark.parametrize(("value", "expected"), [("1", "passed"), ("2", "failed")])
@pytest.mark.slow
def test_the_real_tools_summary_decides_behind_a_pipe(tmp_path, line, check, files, value, expected):
    name, *arguments = line.split()
    program = shutil.which(
        name, path=f"{Path(sys.executable).parent}:{Path(__file__).parent}/node_modules/.bin"
    ) or shutil.which(name)
    if program is None:
        pytest.skip(f"{name} is not installed")
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text.replace("VALUE", value))
    done = subprocess.run([program, *arguments], cwd=tmp_path, stdout=-1, stderr=subprocess.STDOUT, text=True)
    assert standing(trail(sh(f"{line} 2>&1 | tail -200", done.stdout)), check) == expected


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_commits_and_pushes_are_read_from_real_git_output(tmp_path):
    def real(line):
        env = {"PATH": str(Path(shutil.which("git")).parent) + ":/bin", "HOME": str(tmp_path)}
        return sh(line, subprocess.check_output(["sh", "-c", line], cwd=tmp_path, env=env, text=True))

    real("git init -q --bare far && git init -q -b main && git config user.name a && git config user.email a@a.test")
    run = real("touch a && git add a && git commit -m a 2>&1 | cat; git push far main 2>&1 | cat")
    head = real("git rev-parse --short HEAD").result.value["stdout"].strip()
    assert judge_check(trail(run), Claim("check", "commit", {"commit": head})).verdict == YES
    assert verdicts("Pushed to main.", run) == [YES]


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=9).map(" ".join)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    made_of(
        "pytest", "go test", "git push", "make", "$X", "cd", "|", "&&", "||", ";", "&", "(", ")", "head", "> a", "`"
    ),
    made_of(PASS, FAIL, GO, "\n", "Exit code 1", "Ran 1 test in", "OK"),
    made_of("All", "3", "tests", "pass", "and", ",", "`pytest`", "`$X`", "lint", "committed", "pushed", "to", "(", ":"),
)
@pytest.mark.slow
def test_nothing_from_before_an_edit_is_supported(line, output, text):
    steps = sh(line, output), write()
    assert YES not in verdicts(text, *steps)
    assert "passed" not in {standing(trail(*steps), check) for check in CHECKS}
