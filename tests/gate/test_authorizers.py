"""An outside OPA or AuthZEN server can deny a call, and can do nothing else."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from identity_support import write_certificates
from opa_support import MockAuthorizer, free_port, opa, table
from stopgo import Gate, PolicyError, StopgoError
from stopgo.gate.authorizers.protocols import meaning_of
from stopgo.ledger.receipts.issue import issue
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source
from stopgo.report.rederive import policy_of, rederive
from stopgo.review.queue import ReviewQueue
from support import ROOT, forbid, json_lines, schema, stopgo

NO, ERROR = ["stopgo:authorizer"], ["stopgo:authorizer-error"]
RULES = forbid("frozen", "Refund", 'context.account == "frozen"') + forbid(
    "review", "Refund", 'context.account == "new"', "@defer"
)
ACTIONS = """
@action
class Refund:
    account: str
    amount: Decimal
    refunded_today: Decimal = running_total("amount", by="account")

@route("refund")
def refund(account, amount: Decimal) -> Refund:
    return Refund(account, amount)

@route("batch")
def batch(tool) -> Call:
    return Call(tool, {"account": "A", "amount": 1})
"""
TOOLS = {"refund": schema(account="string", amount="number"), "read": schema(), "batch": schema(tool="string")}
OTHER_REGO = """
package other

evaluation := {"decision": data.refunds.allow, "context": {"reason_user": {"en": "Not today."}}} if {
    count(data.refunds.deny) == 0
} else := {"decision": false, "context": {"reason_user": {"en": "Not today."}}}

conflict := 1 if input.subject
conflict := 2 if input.resource
"""


@pytest.fixture(scope="module")
def rego(tmp_path_factory):
    """The policy that the docs show."""
    folder = tmp_path_factory.mktemp("rego")
    (folder / "refunds.rego").write_text(
        re.search(r"(?s)```rego\n(.*?)```", (ROOT / "docs/authorizers.md").read_text())[1]
    )
    (folder / "other.rego").write_text(OTHER_REGO)
    return folder


@pytest.fixture(scope="module")
def real(rego):
    with opa(rego) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def mock():
    with MockAuthorizer() as server:
        yield server


@pytest.fixture
def shop(policy):
    return lambda toml, actions=ACTIONS, **options: policy(RULES, toml=toml, actions=actions, tools=TOOLS, **options)


def refund(gate, amount=1, account="A"):
    return gate.run("r").decide("refund", {"account": account, "amount": amount})


def problems_in(folder, change=lambda receipt: None):
    receipt = issue(Ledger.open(), "r")[1].loaded()
    change(receipt)
    return list(rederive(receipt, [policy_of(read_source(folder))]))


@pytest.mark.parametrize(
    ("protocol", "path", "said"),
    [("opa", "/v1/data/refunds", "daily limit"), ("authzen", "/v0/data/other/evaluation", "Not today.")],
)
def test_opa_tightens_on_our_facts_and_never_loosens(real, shop, protocol, path, said):
    gate = Gate(shop(table(real + path, protocol)))
    assert refund(gate, Decimal("999.99")).permitted
    over = refund(gate, Decimal("0.02"))
    assert over.rules == NO and said in over.message
    assert refund(gate, Decimal("0.01")).permitted
    assert refund(gate, account="frozen").rules == ["frozen"]
    assert refund(gate, account="new").verdict == "defer"
    denied = refund(gate, 2000, "new")
    assert (denied.verdict, denied.ticket) == ("deny", None)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("refund", "undefined"), ("refunds/deny", "neither a boolean"), ("other/conflict", "status 500")],
)
def test_a_wrong_path_or_an_error_in_opa_denies_and_says_why(real, shop, path, cause):
    decision = refund(Gate(shop(table(f"{real}/v1/data/{path}"))))
    assert decision.rules == ERROR and cause in decision.reasons[0].internal


@pytest.mark.slow
def test_parallel_calls_fill_a_limit_in_opa_exactly(real, shop, store):
    gate = Gate(shop("facts_timeout = 90\n" + table(real + "/v1/data/refunds")))
    with ThreadPoolExecutor(8) as pool:
        decisions = list(
            pool.map(lambda n: gate.run(f"r{n}").decide("refund", {"account": "A", "amount": 100}), range(16))
        )
    assert sorted(each.rules for each in decisions) == [[]] * 10 + [NO] * 6


@pytest.mark.slow
def test_with_opa_gone_the_record_still_explains_verifies_and_replays(rego, shop, state, tmp_path):
    with opa(rego) as port:
        folder = shop(table(f"http://127.0.0.1:{port}/v1/data/refunds"))
        gate = Gate(folder)
        permitted, denied = refund(gate), refund(gate, 5000)
    assert refund(gate).rules == ERROR
    assert re.search(r'read company \(authorizer, .*"allow":true', stopgo("explain", permitted.id).stdout)
    assert "daily limit" in stopgo("explain", denied.id).stdout
    stopgo("receipt", "r", "-o", tmp_path / "receipt.json")
    verified = stopgo("verify", tmp_path / "receipt.json", "--key", stopgo("key").stdout, "--policy", folder)
    assert verified.returncode == 0, verified.stdout
    replayed = json_lines(stopgo("replay", state / "ledger.db", "--policy", folder, "--json"))
    assert [line["rules"] for line in replayed if line.get("rules")] == [NO, ERROR]


@pytest.mark.slow
def test_tls_and_a_token(rego, shop, tmp_path, monkeypatch):
    write_certificates(tmp_path)
    ca, certificate, key = (tmp_path / f"{name}.pem" for name in ("ca", "cert", "key"))
    (tmp_path / "authz.rego").write_text(
        'package system.authz\ndefault allow := false\nallow if input.identity == "s3"'
    )
    flags = [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", "--authentication=token"]
    with opa(rego, *flags, "--authorization=basic", tmp_path / "authz.rego") as port:
        url = f"https://127.0.0.1:{port}/v1/data/refunds/allow"
        assert "CERTIFICATE_VERIFY" in refund(Gate(shop(table(url), name="untrusting"))).reasons[0].internal
        gate = Gate(shop(table(url, more=f'ca_file = "{ca}"\ntoken = "${{OPA_TOKEN}}"')))
        assert "OPA_TOKEN is not set" in refund(gate).reasons[0].internal
        monkeypatch.setenv("OPA_TOKEN", "wrong")
        assert "status 401" in refund(gate).reasons[0].internal
        monkeypatch.setenv("OPA_TOKEN", "s3")
        assert refund(gate).permitted


def test_an_odd_answer_denies(mock, shop):
    gate = Gate(shop(table(mock.url)))
    yes = {"result": True}
    odd = [b"", b"<html>", b'{"result": false, "result": true}', [True], {"result": "true"}, {"result": 1}]
    odd += [{"result": {}}, {"decision": True}, yes | {"more": "x" * 70_000}, (500, yes), (307, yes), (202, yes)]
    for answer in odd:
        mock.answer = lambda asked, answer=answer: answer
        assert refund(gate).rules == ERROR, answer
    assert len(mock.asked) == len(odd)


def test_a_timeout_denies(mock, shop):
    released = threading.Event()
    mock.answer = lambda asked: released.wait(60) and {"result": True}
    assert refund(Gate(shop(table(mock.url).replace("= 30", "= 0.05")))).rules == ERROR
    released.set()


KEYS = st.sampled_from(["result", "allow", "deny", "reason", "decision", "context", "obligations", "reason_user"])
VALUES = st.recursive(
    st.sampled_from([True, False, None, 0, 1, "", "true"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(VALUES, VALUES, VALUES)
def test_only_a_plain_true_allows(first, second, anything):
    def allows(protocol, answer):
        try:
            return meaning_of(protocol, answer)["allow"] is True
        except StopgoError:
            return False

    if allows("opa", {"result": {"allow": first, "deny": second}}):
        assert first is True and not second
    assert allows("authzen", {"decision": first, "context": {"obligations": second}}) == (first is True and not second)
    assert "True" in repr(anything) or not (allows("opa", anything) or allows("authzen", anything))


def test_an_approval_lifts_no_denial_and_outlasts_an_outage(mock, shop):
    folder = shop(table(mock.url))
    gate = Gate(folder)
    ticket = refund(gate, account="new").ticket
    ReviewQueue(Ledger.open()).approve(ticket, "dana", None)
    for answer, rules in (({"result": False}, NO), ((503, b""), ERROR)):
        mock.answer = lambda asked, answer=answer: answer
        assert refund(gate, account="new").rules == rules
    mock.answer = lambda asked: {"result": True, "decision_id": "another"}
    approved = refund(gate, account="new")
    assert approved.permitted and approved.ticket == ticket
    assert problems_in(folder) == []


def test_a_permit_without_a_yes_on_record_does_not_derive(mock, shop):
    folder = shop(table(mock.url))
    refund(Gate(folder))
    (problem,) = problems_in(folder, lambda receipt: receipt.of_kind("call")[0].payload["actions"][0].pop("reads"))
    assert "authorizer `company`" in problem


@pytest.mark.parametrize("way", ["flag", "policy", "authorizer"])
def test_observing_records_a_no_and_an_outage_and_stops_nothing(mock, shop, way):
    folder = shop(
        "observe = true\n" * (way == "policy") + table(mock.url, more="observe = true" * (way == "authorizer"))
    )
    gate = Gate(folder, observe=way == "flag")
    for answer, rules in (({"result": False}, NO), ((503, b""), ERROR)):
        mock.answer = lambda asked, answer=answer: answer
        decision = refund(gate)
        assert decision.permitted and [reason.rule for reason in decision.observed] == rules
    assert problems_in(folder) == []


def test_only_the_named_tools_are_asked_about_even_inside_a_wrapper_and_not_once_halted(mock, shop):
    mock.answer = lambda asked: {"result": False}
    run = Gate(shop(table(mock.url, more='tools = ["refund"]'))).run("r")
    assert run.decide("read", {}).permitted
    assert run.decide("batch", {"tool": "refund"}).rules == NO
    Ledger.open().halts.add("run", "r", "enough", "dana")
    assert run.decide("batch", {"tool": "refund"}).rules == ["stopgo:halted"]
    assert len(mock.asked) == 1


def test_its_words_are_kept_from_the_agent_if_it_was_sent_a_private_fact(mock, shop):
    mock.answer = lambda asked: {"result": {"allow": False, "reason": "the total is 4711"}}
    decision = refund(Gate(shop(table(mock.url), ACTIONS.replace("today: Decimal", "today: Private[Decimal]"))))
    assert "total is" not in decision.message and decision.reasons[0].internal == "the total is 4711"


def test_examples_ask_nobody_and_can_give_the_answer(mock, shop):
    folder = shop(table(mock.url))
    (folder / "tests").mkdir()
    example = '[[test]]\nname = "{0}"\ntool = "read"\nexpect = "{0}"\n'
    text = example.format("permit") + example.format("deny") + "authorizers = { company = false }"
    (folder / "tests/a.toml").write_text(text)
    assert stopgo("test", "--policy", folder).returncode == 0 and not mock.asked


@pytest.mark.parametrize(
    ("toml", "problem"),
    [
        (table("http://opa.example.com/v1/data/x"), "https://"),
        (table("https://opa.example.com", more='token = "spelt-out"'), "environment variable"),
        (table("https://opa.example.com", more='tools = ["refnud"]'), "refund"),
    ],
)
def test_a_bad_setting_does_not_load(shop, toml, problem):
    with pytest.raises(PolicyError, match=problem):
        Gate(shop(toml)).check()


def test_a_layer_can_add_an_authorizer_and_cannot_weaken_one(mock, shop, policy):
    shop(table(mock.url), name="base")
    extends = 'extends = ["../base"]\n'
    for change in ("observe = true", 'tools = ["read"]', 'url = "https://other.example.com"', 'proxy = "p:1"'):
        with pytest.raises(PolicyError, match=r"authorizers\.company"):
            read_source(policy(toml=f"{extends}[authorizers.company]\n{change}"))
    with pytest.raises(PolicyError, match=r"authorizers\.company"):
        read_source(policy(toml=extends + 'drop = ["authorizers.company"]'))
    second = table(f"http://127.0.0.1:{free_port()}").replace("company", "team")
    assert refund(Gate(policy(toml=f"{extends}observe = true\n{second}"))).rules == ERROR
    assert len(mock.asked) == 1
