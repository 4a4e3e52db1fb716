"""A rule is about what a command does, however the line spells it."""

from support import forbid

ALLOW_LIST = """
@id("tools") permit (principal, action == Action::"Bash", resource);
@id("make-check") permit (principal, action == Action::"Exec", resource)
when { context.line == "make check" && context.found_by == "name" };
"""


def test_a_push_is_found_behind_options_and_not_in_a_search(pack):
    assert pack("git -c color.ui=false --no-pager push backup release") == "defer push"
    assert pack("git log --grep push") == "permit"


def test_an_allow_list_sees_through_wrappers(policy, judge):
    decide = judge(policy(ALLOW_LIST, baseline=False))
    for line in ("make check", "bash -lc 'NO_COLOR=1 make check'", "cd sub && timeout 60 make check"):
        assert decide(line) == "permit", line
    for line in (
        "PATH=./bin make check",
        "PATH=./bin; make check",
        "export LD_PRELOAD=./x.so; make check",
        "env PATH=./bin make check",
        "BASH_ENV=./x bash -c 'make check'",
        "./make check",
        "./bash -c 'make check'",
        "sudo make check",
        "make check > Makefile",
        "make check; make install",
        "make check $MORE",
        "make() { id; }; make check",
        "hash -p ./x make; make check",
    ):
        assert decide(line) == "deny stopgo:no-permit", line


def test_a_redirect_is_judged_as_a_write(pack):
    assert pack("ruff check . | sort > out/a.txt") == "permit"
    assert pack("ruff check . | sort > guard/a.txt") == "deny change-policy"


def test_quoted_prose_is_not_a_command_but_a_substitution_is(pack):
    assert pack("git commit -m 'docs: why terraform destroy is banned'") == "permit"
    assert pack('git commit -m "$(terraform destroy)"') == "defer destroy-infrastructure"


def test_a_rule_that_needs_an_unknown_path_fires(policy, judge):
    decide = judge(policy(forbid("salaries", "ReadFile", 'context.name == "salaries.csv"')))
    assert decide('cat "$f"') == "deny salaries"
    assert decide('cat "$folder/notes.txt"') == "permit"
