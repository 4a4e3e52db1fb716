"""What a layer takes in from its bases, and what it may and may not change."""

import os
from textwrap import dedent

import pytest

from stopgo import Gate
from stopgo.policy.bases import MAX_DEPTH
from stopgo.policy.folder import Watch, read_folder
from stopgo.policy.layers.limits import check_settings
from stopgo.policy.layers.settings import MergedToml, read_layers
from stopgo.policy.problems import PolicyError
from stopgo.policy.source import read_source
from support import forbid, schema, write_policy

LARGE = forbid("large", "refund", "context.input.amount > 500")
LAXER = forbid("large", "refund", "context.input.amount > 9000")
ONLY_REFUND = '@id("refunds") permit (principal, action == Action::"refund", resource);'
TOOLS = {"refund": schema(["amount"], amount="integer"), "wipe": schema()}


def layer(folder, toml="", rules=None, *, extends=("../base",), actions=None):
    write_policy(folder, rules or "", actions=actions, baseline=False)
    (folder / "stopgo.toml").write_text(f"extends = {list(extends)!r}\n{dedent(toml)}")
    return folder


def base(tmp_path, toml="", rules=LARGE, **more):
    return write_policy(tmp_path / "base", rules, toml=toml, **more)


def problems(folder):
    with pytest.raises(PolicyError) as raised:
        read_source(folder)
    return raised.value.problems


def merged(folder):
    """The merged settings before they are typed, and what the bases object to."""
    layers = read_layers(read_folder(folder))
    return MergedToml(layers).data, list(check_settings(layers))


def ids(folder):
    return sorted(rule.id for rule in read_source(folder).rules)


def test_a_layer_with_no_rules_has_those_of_its_base(tmp_path):
    base(tmp_path, 'timezone = "Europe/Paris"\n[brake]\nmax_calls = 5', tools=TOOLS)
    source = read_source(layer(tmp_path / "team", "[brake]\nmax_denials = 2"))
    assert (source.rules[0].id, source.rules[0].file) == ("large", "../base/rules/main.cedar")
    assert (source.config.timezone, source.config.brake.max_calls, source.config.brake.max_denials) == (
        "Europe/Paris",
        5,
        2,
    )
    assert set(source.lock) == set(TOOLS)


def test_a_diamond_is_taken_in_once(tmp_path):
    base(tmp_path, actions="@action\nclass Refund:\n    amount: int\n")
    layer(tmp_path / "left")
    layer(tmp_path / "deep/right", extends=["../../base"])
    top = layer(tmp_path / "top", extends=["../left", "../deep/right"])
    assert [each.name for each in read_folder(top).layers] == ["../base", "../left", "../deep/right", "."]
    assert ids(top) == ["baseline", "large"]


def test_two_packs_share_their_baseline(tmp_path):
    found = ids(layer(tmp_path / "team", extends=["stopgo:coding", "stopgo:provenance"]))
    assert found.count("baseline") == 1
    assert {"force-push", "unvouched-link"} <= set(found)


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        (".", "in a circle"),
        ("../nowhere", "is not a policy folder"),
        ("/etc", "not a relative path"),
        ("coding", 'Write "stopgo:coding"'),
        ("stopgo:codign", "Did you mean `coding`"),
        ("stopgo:../packs/coding", "There is no pack"),
        ("a\\u0000b", "is not a policy folder"),
    ],
)
def test_a_bad_base_is_named_with_its_line(tmp_path, entry, says):
    team = layer(tmp_path / "team")
    (team / "stopgo.toml").write_text(f'# Ours.\nextends = ["{entry}"]')
    (problem,) = problems(team)
    assert (problem.file, problem.line) == ("stopgo.toml", 2)
    assert says in problem.message


def test_a_longer_circle_and_a_chain_that_is_too_deep_are_refused(tmp_path):
    layer(tmp_path / "base", extends=["../team"])
    assert problems(layer(tmp_path / "team"))[0].file == "../base/stopgo.toml"
    write_policy(tmp_path / "0")
    for number in range(1, MAX_DEPTH + 1):
        layer(tmp_path / str(number), extends=[f"../{number - 1}"])
    assert ids(tmp_path / str(MAX_DEPTH - 1)) == ["baseline"]
    assert "8 deep" in problems(tmp_path / str(MAX_DEPTH))[0].message


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("stopgo.toml", "[brake]\nmax_cals = 1"),
        ("stopgo.toml", "# Ours.\ntimezone = 'Mars/Base'"),
        ("stopgo.toml", "# Ours.\n[brake"),
        ("rules/more.cedar", "\nforbid (principal;"),
        ("actions.py", "\nraise ValueError('no')"),
    ],
)
def test_a_problem_in_a_base_has_its_file_and_line(tmp_path, file, text):
    (base(tmp_path) / file).write_text(text)
    (problem,) = problems(layer(tmp_path / "team", "\n\n[brake]\nmax_denials = 2"))
    assert (problem.file, problem.line) == (f"../base/{file}", 2)


def test_the_digest_covers_the_base_and_not_its_place(tmp_path):
    for place in ("here", "there"):
        base(tmp_path / place)
        layer(tmp_path / place / "team")
    assert read_folder(tmp_path / "here/team").digest == read_folder(tmp_path / "there/team").digest
    base(tmp_path / "there", rules=LAXER)
    assert read_folder(tmp_path / "here/team").digest != read_folder(tmp_path / "there/team").digest


def test_a_settled_watch_sees_a_base_change_and_its_link_move(tmp_path, monkeypatch):
    monkeypatch.setattr("stopgo.policy.folder._TICK_NS", -(10**9))
    write_policy(tmp_path / "one", LARGE)
    write_policy(tmp_path / "two", LAXER)
    (tmp_path / "base").symlink_to("one")
    watch = Watch(layer(tmp_path / "team"))
    stamps = [watch.stamp()]
    (tmp_path / "one/rules/main.cedar").write_text(LAXER)
    stamps.append(watch.stamp())
    (tmp_path / "base").unlink()
    (tmp_path / "base").symlink_to("two")
    assert len({*stamps, watch.stamp()}) == 3


def test_relative_paths_of_a_base_stay_in_its_folder(tmp_path):
    folder = base(tmp_path, '[handbook]\nfiles = ["book.md"]\n[servers.hr]\ncommand = ["./hr"]')
    team = layer(tmp_path / "team", '[servers.mail]\ncommand = ["./mail"]')
    config = read_source(team).config
    assert os.path.realpath(team / config.handbook.files[0]) == str(folder / "book.md")
    assert os.path.realpath(team / config.servers["hr"].cwd) == str(folder)
    assert config.servers["mail"].cwd == ""


def test_a_rebound_server_gets_none_of_the_old_ones_credentials(tmp_path):
    base(tmp_path, '[servers.hr]\ncommand = ["./hr"]\nenv = { KEY = "${KEY}" }')
    server = read_source(layer(tmp_path / "team", '[servers.hr]\nurl = "https://hr.example"')).config.servers["hr"]
    assert (server.command, server.env, server.url) == (None, {}, "https://hr.example")


RECORD = """
[records.invoice]
table = "ap.xlsx"
key = "No"
fields = { amount = { column = "Amount", type = "money" }, status = "Status" }
contract = [{ cite = "1", read_only = true }]
"""


def test_a_layer_rebinds_a_record_and_adds_to_its_contract(tmp_path):
    base(tmp_path, RECORD)
    toml = """
        [records.invoice]
        table = "bills.csv"
        fields = { amount = "Total", status = "State", due = { column = "Due", type = "date" } }
        contract = [{ cite = "2", unique = ["key"] }]
    """
    data, objections = merged(layer(tmp_path / "team", toml))
    assert objections == []
    assert data["records"]["invoice"] == {
        "table": "bills.csv",
        "key": "No",
        "fields": {
            "amount": {"column": "Total", "type": "money"},
            "status": "State",
            "due": {"column": "Due", "type": "date"},
        },
        "contract": [{"cite": "1", "read_only": True}, {"cite": "2", "unique": ["key"]}],
    }


def test_a_problem_in_a_merged_list_is_placed_in_the_layer_that_gave_the_item(tmp_path):
    base(tmp_path, RECORD)
    team = layer(
        tmp_path / "team", '[[records.invoice.contract]]\ncite = "2"\n[[records.invoice.contract]]\ncite = "3"'
    )
    toml = MergedToml(read_layers(read_folder(team)))
    places = [toml.problem(("records", "invoice", "contract", index), "") for index in range(3)]
    assert [(each.file, each.line) for each in places] == [
        ("../base/stopgo.toml", 6),
        ("stopgo.toml", 2),
        ("stopgo.toml", 4),
    ]


FINANCE = 'reviewers.finance.members = ["ana", "bo"]'
LIFTS = [
    ("brake.max_calls = 5", "brake.max_calls = 50", "brake.max_calls"),
    ("brake.max_calls = 5", 'drop = ["brake"]', "brake"),
    ("require_postgres = true", "require_postgres = false", "require_postgres"),
    (FINANCE, 'reviewers.finance.members = ["eve"]', "reviewers.finance"),
    (FINANCE, "reviewers.finance.budget = 3", "reviewers.*"),
    (FINANCE, 'drop = ["reviewers.finance.members"]', "reviewers.finance"),
    (FINANCE, 'reviewers.ours.members = ["eve"]', "reviewers.ours"),
    (FINANCE, 'reviewers.default.members = ["ana"]', "reviewers"),
    ("[principals.bot]", 'principals.bot.roles = ["admin"]', "principals.bot.roles"),
    ("[principals.bot]", "[principals.other]", "principals"),
    ('forms.pay.text = "x"', 'forms.pay.to = "#any"', "forms.*.to"),
    ('signoffs.ok.by = "cfo"', 'signoffs.ok.within = "9d"', "signoffs.ok"),
    ('holds.legal.starts = "x"', 'holds.legal.ends = "y"', "holds"),
    ('directory.groups.cfo = ["a"]', 'directory.groups.cfo = ["b"]', "directory.groups.cfo"),
    ('directory.groups.cfo = ["a"]', 'directory.domains = ["b.example"]', "directory"),
    (RECORD, 'records.invoice.fields.amount.type = "text"', "records.invoice.fields"),
    (RECORD, 'records.invoice.fields.status = { column = "Status", type = "date" }', "records.*.fields.*.type"),
    (RECORD, "records.invoice.optional = true", "records.*.optional"),
    (RECORD, 'records.invoice.pattern = "none"', "records.invoice"),
    ('records.bill.fields.paid.total = "amount"', 'records.bill.fields.paid = "Zero"', "records.bill.fields.paid"),
    ('tools.mail.destination = ["to"]', "[lookups.pay]", "lookups"),
    ('directory.groups.cite = ["a"]', 'directory.groups.cite = ["b"]', "directory.groups"),
    (RECORD, 'drop = ["records.invoice.contract"]', "records.invoice.contract"),
    (RECORD, 'records.invoice.contract = "none"', "records.invoice.contract"),
    ("", "tools.pay.read_only = true", "tools.*.read_only"),
    ("", "tools.mail.trusted = true", "tools.mail"),
    ("", 'tools.pay.failure.text = "."', "tools"),
    ("", 'tools.Bash.shell = "description"', "tools.Bash.shell"),
    ("", 'tools."a.b".trusted = true', 'tools."a.b"'),
    ('tools.pay.success.text = "ok"', "tools.pay.success.json.paid = 1", "tools.pay.success"),
    ('tools."*".confidential = true', "tools.pay.confidential = false", "tools.*.confidential"),
    ('tools."hr__*".destination = ["to"]', 'tools."*_send_mail".destination = []', "tools"),
    ('mappings.mail = "handbook/mail"', "tools.mail__send.destination = []", "tools.mail__*"),
    ('mappings.mail = "handbook/mail"', 'lookups.mail__search.not_found.text = "."', "lookups"),
    ("[lookups.get]", 'lookups.get.not_found.text = "."', "lookups.get"),
    (FINANCE, 'notify.ours.users.U1 = "ana"', "notify.ours"),
    ("", "former_names.Refund = []", "former_names"),
    ("", 'sandbox.write = ["/"]', "sandbox.write"),
    ("", 'broker.tunnels = [{ hosts = ["*"] }]', "broker"),
    ("", 'report.claims = "observe"', "report"),
    ("review.audit = 0.5", "review.audit_tools = []", "review"),
    ('servers.shell.builtin = "shell"', 'servers.shell.command = ["sh"]', "servers.shell"),
    ('handbook.never_granted."4" = ["wipe"]', 'handbook.never_granted."4" = ["other"]', "*"),
]


@pytest.mark.parametrize(("theirs", "ours", "mark"), LIFTS)
def test_a_setting_that_could_lift_something_needs_the_mark(tmp_path, theirs, ours, mark):
    base(tmp_path, f'overridable = ["large", "re*", "brake.max_denials"]\n{theirs}')
    team = layer(tmp_path / "team", ours)
    objections = merged(team)[1]
    assert {(each.file, each.line) for each in objections} == {("stopgo.toml", 2)}
    assert "`overridable` in ../base/stopgo.toml" in objections[0].message
    base(tmp_path, f"overridable = ['{mark}']\n{theirs}")
    assert merged(team)[1] == []


@pytest.mark.parametrize(("theirs", "ours"), [case[:2] for case in LIFTS if "drop" not in case[1]])
@pytest.mark.parametrize("order", [1, -1])
def test_a_second_base_cannot_do_what_the_layer_may_not(tmp_path, theirs, ours, order):
    base(tmp_path, theirs)
    write_policy(tmp_path / "other", toml=f'overridable = ["*"]\n{ours}')
    objections = merged(layer(tmp_path / "team", extends=["../base", "../other"][::order]))[1]
    assert {each.file for each in objections} == {"../other/stopgo.toml"}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("brake.max_calls = 5", "brake.max_calls = 5\nbrake.max_denials = 1"),
        ('timezone = "UTC"', 'timezone = "Asia/Tokyo"'),
        ('handbook.files = ["a.md"]', 'handbook.files = ["b.md"]'),
        ('forms.pay.cite = "1"', 'forms.pay.cite = "2"\nforms.other.text = "x"'),
        (FINANCE, "[reviewers.finance]"),
        (FINANCE, 'reviewers.ours.members = ["ana"]'),
        (f'{FINANCE}\nreviewers.default.members = ["bo"]', 'reviewers.ours.members = ["eve"]'),
        ("", 'reviewers.finance.members = ["eve"]\nprincipals.bot.roles = ["clerk"]'),
        ('directory.groups.cfo = ["a"]', 'directory.groups.hr = ["b"]'),
        ("", 'tools.mail.destination = ["to"]\ntools.run.shell = "line"\ntools.get.read_only = false'),
        ('tools."hr__*".confidential = true', 'tools."crm__*".confidential = ["name"]'),
        ('mappings.mail = "handbook/mail"', 'tools.crm__send.destination = ["to"]\n[lookups.mail__search]'),
        ("", 'sandbox.hide = [".env"]\n[lookups.get]'),
    ],
)
def test_additions_and_new_names_need_no_mark(tmp_path, theirs, ours):
    base(tmp_path, theirs)
    assert merged(layer(tmp_path / "team", ours))[1] == []


def test_a_marked_table_is_dropped(tmp_path):
    base(tmp_path, 'overridable = ["brake"]\nbrake.max_calls = 5')
    assert read_source(layer(tmp_path / "team", 'drop = ["brake"]')).config.brake.max_calls is None


@pytest.mark.parametrize(
    ("toml", "rules"), [("", LAXER), ("", f"@observe {LARGE}"), ("", f"@defer {LARGE}"), ('drop = ["large"]', "")]
)
def test_a_rule_is_replaced_or_dropped_only_if_it_is_marked(tmp_path, toml, rules):
    base(tmp_path)
    team = layer(tmp_path / "team", toml, rules)
    assert "add `large` to `overridable`" in problems(team)[0].message
    base(tmp_path, 'overridable = ["lar*"]')
    assert [rule.file for rule in read_source(team).rules if rule.forbids] == ["rules/main.cedar"] * bool(rules)


def test_a_rule_may_be_restated_with_another_citation(tmp_path):
    base(tmp_path, rules=f'@cite("4.1") {LARGE}')
    rules = read_source(layer(tmp_path / "team", rules=f'@cite("5.2") @advice("Ask.") {LARGE}')).rules
    assert [rule.cite for rule in rules if rule.forbids] == ["5.2"]


def test_only_the_layer_that_set_something_can_mark_it(tmp_path):
    base(tmp_path, "brake.max_calls = 5")
    layer(tmp_path / "middle", 'overridable = ["*"]')
    for toml in ('drop = ["large"]', "brake.max_calls = 9"):
        assert "`../base`" in problems(layer(tmp_path / "team", toml, extends=["../middle"]))[0].message


def test_a_mark_passes_through_a_layer_unless_that_restates_the_value(tmp_path):
    base(tmp_path, 'overridable = ["large", "sandbox"]\nsandbox.write = ["a"]')
    layer(tmp_path / "middle")
    team = layer(tmp_path / "team", 'sandbox.write = ["b"]', LAXER, extends=["../middle"])
    assert read_source(team).config.sandbox.write == ["b"]
    layer(tmp_path / "middle", 'sandbox.write = ["a"]')
    assert "`../middle`" in problems(team)[0].message
    layer(tmp_path / "middle", rules=LARGE)
    assert "`../middle`" in problems(team)[0].message


def test_a_drop_that_names_nothing_is_refused(tmp_path):
    assert "no base to drop from" in problems(base(tmp_path, 'drop = ["large"]'))[0].message
    base(tmp_path)
    assert "Did you mean `large`" in problems(layer(tmp_path / "team", 'drop = ["larg"]'))[0].message


def test_a_base_that_lists_what_it_permits_takes_no_new_permit(tmp_path):
    wipe = '@id("wipes") permit (principal, action == Action::"wipe", resource);'
    base(tmp_path, rules=ONLY_REFUND, baseline=False)
    assert "new permit" in problems(layer(tmp_path / "team", rules=wipe))[0].message
    for extends in (["stopgo:coding", "../base"], ["../base", "stopgo:coding"]):
        assert "new permit" in problems(layer(tmp_path / "both", extends=extends))[0].message
    base(tmp_path, 'overridable = ["permits"]', ONLY_REFUND, baseline=False)
    assert ids(tmp_path / "team") == ["refunds", "wipes"]
    base(tmp_path)
    assert "wipes" in ids(tmp_path / "team")


def test_a_layer_can_narrow_a_pack_to_a_list_that_binds_the_next(tmp_path):
    layer(tmp_path / "base", 'drop = ["baseline"]', ONLY_REFUND, extends=["stopgo:coding"])
    assert "baseline" not in ids(layer(tmp_path / "team"))
    everything = '@id("baseline") permit (principal, action, resource);'
    assert "new permit" in problems(layer(tmp_path / "team", rules=everything))[0].message


def test_the_coding_packs_guard_cannot_be_dropped(tmp_path):
    assert "push" not in ids(layer(tmp_path / "team", 'drop = ["push"]', extends=["stopgo:coding"]))
    for name in ("change-policy", "self-approval", "undetermined-program"):
        assert problems(layer(tmp_path / "team", f'drop = ["{name}"]', extends=["stopgo:coding"]))


REFUND = "@action\nclass Refund:\n    amount: int\n"


def test_python_cannot_take_the_name_of_a_bases_action(tmp_path):
    base(tmp_path, actions=REFUND)
    (problem,) = problems(layer(tmp_path / "team", actions=REFUND))
    assert "Two actions are named `Refund`" in problem.message
    declared = layer(tmp_path / "declared", 'actions.Exec.tools = "run"', extends=["stopgo:coding"])
    assert "built-in action" in problems(declared)[0].message
    (problem,) = problems(layer(tmp_path / "own", actions=REFUND.replace("Refund", "Exec"), extends=["stopgo:coding"]))
    assert (problem.file, "built-in action" in problem.message) == ("actions.py", True)


def test_a_layer_routes_its_own_tool_to_a_bases_action_and_follows_its_edits(tmp_path):
    base(tmp_path, rules=forbid("large", "Refund", "context.amount > 500"), actions=REFUND)
    route = (
        "from ..base import Refund\n@route('repay')\ndef repay(cents: int) -> Refund:\n    return Refund(cents // 100)"
    )
    gate = Gate(layer(tmp_path / "team", actions=route))

    @gate.guard
    def repay(cents: int): ...

    run = gate.run()
    verdicts = [str(run.decide("repay", {"cents": cents}).verdict) for cents in (100, 90_000)]
    base(tmp_path, rules=forbid("large", "Refund", "context.amount > 0"), actions=REFUND)
    assert [*verdicts, str(run.decide("repay", {"cents": 100}).verdict)] == ["permit", "deny", "deny"]
