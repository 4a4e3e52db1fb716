"""Generated, harmless lines run in real bash, where the only programs are stand-ins that record their arguments."""

import shutil
import subprocess
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.types import Exec, WriteFile
from stopgo.coding.shell.line import actions_of
from stopgo.facts.place import Place

BASH = shutil.which("bash")
pytestmark = [
    pytest.mark.skipif(BASH is None, reason="needs bash"),
    pytest.mark.filterwarnings("ignore:Generating overly large repr"),
]
STAND_INS = {"p": 0, "q": 0, "fails": 1}
RECORDER = '#!/bin/sh\nIFS=" "; printf "%s\\0" "$PWD|${{0##*/}}${{1+ }}$*" >> "{log}"\nexit {status}\n'


def quoted(text):
    return "'" + text.replace("'", "'\\''") + "'"


def forms(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


PIECES = [
    *["a", "b.c", "-x", "--k=v", "1", "a#b", "\\ ", "\\;", "\\$v", "\\\\", "x\\\ny", "''", "'a  b'", "'$v'", "'\"'"],
    *[
        '"a;b"',
        '"$v"',
        '"${w}x"',
        '"\\$\\a\\""',
        '"it\'s"',
        '"$"',
        "$'\\x41\\t\\''",
        "$'\\101'",
        "${v}",
        "${w}",
        "${e}",
    ],
    *["${v:-z}", "${w%c}", "${w##* }", "{a,b}", "{1..3}", "{a,{b,c}d}", "{x}", "{,y}", "$(echo s t)", '"$(echo  u)"'],
    *["`echo k`", '"$(printf %s-%s m n)"', '"$PWD"'],
]
words = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join) | st.sampled_from(["~", "~/a", "'~'"])
programs = st.sampled_from(["p", "q", "\\p", "'q'", '"p"', "$'\\x70'", "$c", "p\\\n"])
commands = st.builds(lambda name, rest: " ".join([name, *rest]), programs, st.lists(words, max_size=3))
wrapped = forms(
    [
        *["{}", "{}", "A=1 {}", "env A=1 {}", "command {}", "timeout 9 {}", "nice -n 1 {}", "{} > out", ">>log {} z"],
        *["{} 2>&1", "{} <<< x", "{} &> 'o t'", "{{ {} <<E\n E\nq no\nE\n}}", "{{ {} <<'E' <<F\n$(q no)\nE\nF\n}}"],
    ],
    commands,
)
SURE = [
    *["{}; {}", "{}\n{}", "{{ {}; }} && {{ {}; }}", "{{ {}; }} | {{ {}; }}", "( {} ); {}", "p | q | p\n{}\n{}"],
    *["{} # q no\n{}", "x=$( {} ); {}", ': "$( {} )"; {}', "for v in m 'n o'; do {}; done; {}"],
    *["f() {{ {}; }}; f; {}", ": <<G\n$( {} )`q in`\nG\n{}", "(cd ~/app/sub && {{ {}; }}); {}", "v=new; {}; {}"],
]
BRANCHING = [
    *["fails && {{ {}; }} || {{ {}; }}", "if fails; then {}; else {}; fi", "if p; then v=t; fi; {}; {}"],
    *["case a in b) {};; a|c) {};; esac", "cd missing; {}; {}", "! {{ {}; }} || w=z; {}", "v=1 | :; {}; {}"],
    *["until p; do {}; done; {}", "while p; do v=in; {}; break; v=no; done; {}", "{{ {}; }} & wait; {}"],
    *["g() {{ local v=l; {}; return; }}; g; {}", "fails && p() {{ :; }}; {}; {}", ": ${{u:-$( {} )}}; {}"],
]


def lines(templates):
    def grow(inner):
        text = inner.map(quoted)
        return forms(templates, inner, inner) | forms(["eval {}", "bash -c {}", "bash <<< {}"], text)

    # A function that calls itself would never end, and a heredoc inside its like would end it early.
    grown = st.recursive(wrapped, grow, max_leaves=4).filter(lambda line: max(map(line.count, ("() {", "<<G"))) <= 1)
    return grown.map("export v=one w='a b c' e= c=q; {}".format)


def compare(line):
    """What bash ran and wrote, and what was read from the line."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        work = home / "app"
        log = home / "calls"
        (work / "sub").mkdir(parents=True)
        (home / "bin").mkdir()
        log.touch()
        for name, status in STAND_INS.items():
            (home / "bin" / name).write_text(RECORDER.format(log=log, status=status))
            (home / "bin" / name).chmod(0o755)
        for name in ("bash", "env", "timeout", "nice"):
            (home / "bin" / name).symlink_to(shutil.which(name) or pytest.skip(f"needs {name}"))
        actions = actions_of(line, str(work), Files(Place(str(work), str(home), local=True)))
        env = {"PATH": str(home / "bin"), "HOME": str(home)}
        subprocess.run([BASH, "--norc", "-c", line], cwd=work, env=env, input=b"", capture_output=True, timeout=20)
        ran = set(log.read_text().split("\0")[:-1])
        written = {str(path) for path in work.rglob("*") if path.is_file()}
    runs = [action for action in actions if isinstance(action, Exec)]
    return ran, written, runs, [action for action in actions if isinstance(action, WriteFile)]


@settings(max_examples=80)
@given(lines(SURE))
@pytest.mark.slow
def test_without_branches_the_reading_is_what_bash_runs(line):
    ran, written, runs, writes = compare(line)
    assert all(run.determined for run in runs)
    read = {f"{run.directory}|{run.line}" for run in runs if run.program in STAND_INS}
    # A redirect may fail, and zsh keeps what a pipeline's last stage sets, so there the reading covers more.
    assert read >= ran if "v=new" in line or "for v" in line else read == ran
    assert {write.path for write in writes} == written


@settings(max_examples=80)
@given(lines(SURE + BRANCHING))
@pytest.mark.slow
def test_with_branches_the_reading_covers_what_bash_runs(line):
    ran, written, runs, writes = compare(line)
    assert all(run.determined for run in runs)
    for call in ran:
        spelt = call.partition("|")[2]
        # A word that is not known may be no word at all.
        assert any(fnmatchcase(spelt, run.line.replace(" *", "*")) for run in runs), call
    assert all(any(fnmatchcase(path, write.pattern) for write in writes) for path in written)
