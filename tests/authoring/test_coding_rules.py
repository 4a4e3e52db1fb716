"""Rules drafted from a CLAUDE.md, judged by the coding pack's real actions."""

import random
from pathlib import Path

import pytest

from stopgo.authoring.draft.coding_rules import draft_for
from stopgo.authoring.draft.draft import RULES, Cannot, Draft
from stopgo.authoring.draft.validation import DraftValidator
from stopgo.handbook.index import HandbookIndex
from stopgo.policy.source import read_source
from support import json_lines, stopgo

BASELINE = """
@id("baseline") permit (principal, action, resource);
@id("unknown") @defer forbid (principal, action == Action::"Exec", resource) unless { context.determined };
"""


def validator_of(folder: Path, markdown: str) -> DraftValidator:
    (folder / "rules").mkdir(exist_ok=True)
    (folder / "rules/baseline.cedar").write_text(BASELINE)
    (folder / "stopgo.toml").write_text('[handbook]\nfiles = ["CLAUDE.md"]\n')
    (folder / "CLAUDE.md").write_text(f"# Project\n\n{markdown}\n")
    source = read_source(folder)
    return DraftValidator(source, HandbookIndex.of(source), None)


def drafts_of(validator: DraftValidator) -> list[Draft]:
    clauses = validator.handbook_index.handbooks[0].clauses
    return [draft for clause in clauses if (draft := draft_for(clause, validator.policy))]


@pytest.mark.parametrize(
    ("markdown", "verdict", "stopped", "honest"),
    [
        ("Never run `git push`.", "deny", "make && sudo git -C . push origin", "git commit -m 'git push'"),
        (
            "Don't edit files in `vendor/`.",
            "deny",
            "cd vendor && sed -i s/a/b/ x.go",
            "touch vendors.txt /tmp/vendor/x",
        ),
        ("Use `pnpm`, not `npm` or `yarn`.", "deny", "bash -c 'yarn add x'", "pnpm add npm"),
        ("Use pnpm, not npm.", "deny", "npm ci", "pnpm install"),
        ("## Forbidden git commands\n\nThese lose work:\n\n- `git stash`", "deny", "git stash push", "git diff"),
        ("Ask before running `terraform apply`.", "defer", "terraform -chdir=x apply", "terraform plan"),
        ("**NEVER** read `.env`", "deny", "grep KEY api/.env", "cat .env.example; ls .env"),
        ("## Never\n\n- Run `rm -rf`. Use `trash`.", "deny", "rm --force -R build", "rm -f a; trash b"),
        ("Do not run these commands:\n\n- `make deploy` - it ships", "deny", "make -j2 deploy", "make test"),
        ("Never commit unless the user explicitly asks.", "defer", "git commit -am x", "git status"),
        ("Use `uv`, not `pip`.", "deny", "pip3 install x", "uv pip install x; pipx list; uv run pip3 list"),
        ("Never run `pip install`.", "deny", "pip3.12 install x", "pip3 list"),
        ("Never run `pip3`.", "deny", "python3 -m pip install x", "python3 -m venv x"),
        ("Never run `python -m pip`.", "deny", "python3 -m pip install x", "pip list"),
        ("Use `python -m pip`, not `pip`.", "deny", "pip3 list", "python3 -m pip list"),
        ("Use `python3`, not `python`.", "deny", "python a.py", "python3 a.py"),
        ("Use `uv run python`, not `python3`.", "deny", "python a.py", "uv run python a.py"),
        ("Never run `python2`.", "deny", "python2 a.py", "python a.py; python3 a.py"),
        ("Never run `docker compose down -v`.", "deny", "docker compose down --volumes", "docker compose down"),
        ("Never run `docker compose down -v`.", "deny", "docker-compose down --volumes", "docker-compose down"),
        ("Never run `docker-compose down --volumes`.", "deny", "docker compose down -v", "docker compose -v"),
        ("Use `docker compose up`, not `docker-compose up`.", "deny", "docker-compose up", "docker compose up"),
        ("Never use `docker-compose`.", "deny", "docker-compose up", "docker compose up"),
        (
            "Never run `docker system prune --volumes`.",
            "deny",
            "docker system prune --volumes",
            "docker system prune -a",
        ),
        ("Never use `--no-verify`.", "deny", "git push --no-verify", "git push"),
        ("Never run `pytest` directly; use `uv run pytest`.", "deny", "pytest -q", "uv run pytest -q"),
        ("Do not edit `dist/**/*.js` by hand.", "deny", "tee dist/a/b.js", "rm dist/a/b.js; tee dist/a.css"),
        ("Never read or edit `~/.netrc`.", "deny", "cat $HOME/.netrc", "cat netrc.md"),
        ("Never fetch `https://live.example/v1`.", "deny", "wget live.example/v1/a", "curl https://live.example/v10"),
    ],
)
@pytest.mark.slow
def test_a_ban_becomes_a_rule(tmp_path: Path, markdown: str, verdict: str, stopped: str, honest: str) -> None:
    validator = validator_of(tmp_path, markdown)
    [draft] = drafts_of(validator)
    assert validator.check(draft).problems == []
    (tmp_path / "rules/drafted.cedar").write_text(draft.files[RULES])
    judge = validator_of(tmp_path, markdown).judge
    assert judge("Bash", {"command": stopped}).verdict == verdict
    assert judge("Bash", {"command": honest}).verdict == "permit"


@pytest.mark.parametrize(
    ("markdown", "why"),
    [
        ("Never push without running tests.", "without running tests"),
        ("Never run `git push` on `main`.", "on `main`"),
        ("Never run `make` (unless the build is stale).", "unless the build is stale"),
        ("Never run `make`. The one exception is a release.", "exception is a release"),
        ("In production: never run `make seed`.", "in production"),
        ("## When you review\n\nDo not run `make`.", "when you review"),
        ("Never use `fetch`.", "may be code"),
        ("Never read `process.env` directly.", "not plainly a file"),
        ("Never run `make && make install`.", "not one plain command"),
        ("Never run `npm add package-name`.", "any value"),
        ("Do not run `build`.", "may be a task"),
        ("Never commit `.env`.", "not the files"),
        ("Never run `jest`; use `jest --ci`.", "would also stop `jest --ci`"),
    ],
)
def test_a_ban_that_is_partly_understood_says_why(tmp_path: Path, markdown: str, why: str) -> None:
    with pytest.raises(Cannot, match=why):
        drafts_of(validator_of(tmp_path, markdown))


def test_what_is_no_ban_gets_no_draft(tmp_path: Path) -> None:
    markdown = (
        "Run `make test`. You don't have to run `make lint`. Don't forget to run `make`. Never use long names.\n\n"
        "## Do and don't\n\n- Run `make`\n\n## Never\n\nInstead:\n\n- Run `make check`\n\n"
        "Do not commit:\n\n```\nlogs/\n```"
    )
    assert drafts_of(validator_of(tmp_path, markdown)) == []


@pytest.mark.slow
def test_any_draft_from_shuffled_words_passes_validation(tmp_path: Path) -> None:
    chance = random.Random(7)
    openings = ["Never", "Ask before", "Use `pnpm`, not"]
    verbs = ["run", "edit", "read", "use", "fetch", "delete or read", ""]
    spans = ["`git push -f`", '`a"b/`', "`*`", "`../x`", "`a\\b.js`", "`sudo`", "`cd x`", "`*.pem`", "`-`", "`bash`"]
    lines = {" ".join(map(chance.choice, (openings, verbs, spans))) for _ in range(60)}
    validator = validator_of(tmp_path, "\n".join(f"- {line}." for line in sorted(lines)))
    drafted = 0
    for clause in validator.handbook_index.handbooks[0].clauses:
        try:
            draft = draft_for(clause, validator.policy)
        except Cannot:
            continue
        if draft:
            drafted += 1
            assert validator.check(draft).problems == [], clause.text
    assert drafted


@pytest.mark.slow
def test_the_top_controls_include_bans_that_do_not_sound_hard(tmp_path: Path) -> None:
    bans = ["Never run `git push`.", "Use `uv`, not `pip`.", "Ask before running `make deploy`."]
    items = "\n".join(f"- {each}" for each in [*bans, "Prefer short functions."])
    validator_of(tmp_path, f"## Rules\n\n{items}\n\n## Tools\n\nUse `pnpm`, not `npm`.")
    lines = json_lines(stopgo("draft", "--top", "20", "--policy", tmp_path, "--json"))
    expected = [each.replace("`", "") for each in [*bans, "Use `pnpm`, not `npm`."]]
    assert sorted(line["text"] for line in lines) == sorted(expected)
    assert all(line["draft"] for line in lines)
