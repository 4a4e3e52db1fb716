"""`install`, `hook`, `gateway` and `sync` with --server, in real processes."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hook_support import event, installed, read_answer, run_command
from mcp_support import Agent, Mock, rules_in, text_of, until
from stopgo.ledger.receipts.keys import public_keys
from stopgo.review.queue import ReviewQueue
from support import STOPGO, forbid, json_lines, schema, stopgo, write_policy

pytestmark = pytest.mark.slow
RULES = (
    forbid("ceiling", "Pay", 'context.total.greaterThan(decimal("100.0"))')
    + forbid("review", "Pay", 'context.amount == decimal("7.0")', '@defer("finance")')
    + forbid("closed", "Pay", "context.closed")
)
ACTIONS = """
@action
class Pay:
    amount: Decimal
    closed: bool
    total: Decimal = running_total("amount")

@route("bank__pay")
def pay(amount: Decimal, world) -> Pay:
    return Pay(amount, world.lookup("bank__account")["closed"])
"""
TOML = """
[lookups.bank__account]
[reviewers.finance]
members = ["dana"]
[review]
wait = 30
audit = 1.0
[laptops]
sync = 0.1
"""


@pytest.fixture
def bank(tmp_path):
    tools = {"pay": schema(["amount"], amount="number"), "account": schema()}
    return Mock(tmp_path / "bank", tools, 'def account(request):\n    return json.dumps({"closed": False})')


@pytest.fixture
def site(own_site, bank, tmp_path):
    policy = write_policy(tmp_path / "policy", RULES, toml=bank.toml() + TOML, actions=ACTIONS)
    assert stopgo("accept", "--policy", policy).returncode == 0
    site = own_site(policy)
    site.url = f"http://127.0.0.1:{site.node.port}"
    issued = stopgo("token", "laptop", "ana", env={"STOPGO_STATE": str(tmp_path / "served")})
    site.env = {"STOPGO_TOKEN": issued.stdout.strip()}
    return site


def test_an_installed_hook_needs_no_variable_and_sends_its_records_by_itself(site, tmp_path):
    settings = tmp_path / "settings.json"
    install = ("install", "claude-code", "--server", site.url, "--settings", settings)
    assert "STOPGO_TOKEN" in stopgo(*install).stderr and not settings.exists()
    done = stopgo(*install, env=site.env)
    assert done.returncode == 0, done.stderr
    assert str(public_keys(site.ledger)[0]) in done.stderr
    assert site.env["STOPGO_TOKEN"] not in settings.read_text() + done.stdout + done.stderr
    command = installed(settings, "PreToolUse")

    def judge(tool, **arguments):
        return read_answer("claude-code", run_command(command, event("claude-code", "before", tool, arguments)).stdout)

    try:
        assert judge("Read", file_path="notes.txt")[0] == "permit"
        (call,) = until(lambda: list(site.ledger.calls.find(run="ana/s1")))
        assert site.ledger.db.rows("SELECT kind, call FROM tickets") == [("audit", call.decision.id)]
        (site.policy / "rules/more.cedar").write_text('@id("no-reads") forbid (principal, action, resource);')
        until(lambda: "no-reads" in judge("Read", file_path="notes.txt")[1])
        public_keys(site.ledger, rotate=True)
        assert "false server" in stopgo(*install).stderr
        assert stopgo(*install, "--key", public_keys(site.ledger)[0]).returncode == 0
    finally:
        assert stopgo("uninstall", "claude-code", "--settings", settings).returncode == 0


def test_a_gateway_waits_for_a_reviewer_and_takes_over_a_hooks_permit(site, bank):
    with Agent([*STOPGO, "gateway", "--server", site.url], env=site.env).open() as agent:
        asked = agent.start("tools/call", name="bank__pay", arguments={"amount": 7})
        ((ticket,),) = until(lambda: site.ledger.db.rows("SELECT id FROM tickets WHERE kind = 'review'"))
        ReviewQueue(site.ledger).approve(ticket, "dana")
        assert "stopgo" not in text_of(agent.expect(id=asked)["result"])
        payload = event("codex", "before", "mcp__bank__pay", {"amount": 92.5})
        assert stopgo("hook", "codex", "--server", site.url, input=payload, env=site.env).stdout == "{}\n"
        assert rules_in(agent.call("bank__pay", amount=92.5)) == []
        assert rules_in(agent.call("bank__pay", amount=0.51)) == ["ceiling"]
        assert rules_in(agent.call("bank__pay", amount=0.5)) == []
        assert agent.close() == 0
    assert [arguments["amount"] for name, arguments in bank.calls() if name == "pay"] == [7, 92.5, 0.5]
    states = [call.state for call in site.ledger.calls.find(principal="ana")]
    assert states == ["stopped", "success", "success", "stopped", "success"]
    assert [name for name, _ in bank.calls()].count("account") == len(states)
    (synced,) = json_lines(stopgo("sync", "--server", site.url, "--json", env=site.env))
    assert stopgo("erase", "ana/s1", env={"STOPGO_STATE": synced["folder"]}).returncode == 0
    assert stopgo("sync", "--server", site.url).returncode == 0
    assert next(site.ledger.calls.find(run="ana/s1")).arguments == {"amount": 92.5}
    assert not site.ledger.db.rows("SELECT n FROM records WHERE kind = 'refused'")


def test_a_private_ca_is_needed_once_and_is_then_remembered(company, new_front, tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime.now(UTC) - day, datetime.now(UTC) + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    (tmp_path / "ca.pem").write_bytes(
        builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    front = new_front(company.node, tls=tls)
    env = {"STOPGO_TOKEN": company.ledger.tokens.issue("laptop", "tls"), "SSL_CERT_FILE": ""}
    sync = ("sync", "--server", front.url, "--json")
    assert "set SSL_CERT_FILE" in stopgo(*sync, env=env).stderr and front.paths == []
    assert stopgo(*sync, env=env | {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}).returncode == 0
    assert json_lines(stopgo(*sync, env={"SSL_CERT_FILE": ""}))[0]["name"] == "tls"


@pytest.mark.parametrize(
    ("flags", "said"),
    [([], "no signed policy"), (["--observe"], "Leave out --observe"), (["--key", "x"], "public key")],
)
def test_a_hook_that_has_never_reached_its_server_denies(new_front, flags, said):
    front = new_front()
    front.is_down = True
    payload = event("gemini", "before", "run_shell_command", {"command": "ls"})
    done = stopgo("hook", "gemini", "--server", front.url, *flags, input=payload, env={"STOPGO_TOKEN": "x"})
    verdict, why = read_answer("gemini", done.stdout)
    assert verdict == "deny" and said in why


def test_a_laptop_says_that_its_name_is_not_declared_and_where_its_records_are(own_site, tmp_path):
    site = own_site(write_policy(tmp_path / "policy", "", toml="[principals.ana]"))
    url = f"http://127.0.0.1:{site.node.port}"
    synced = stopgo("sync", "--server", url, "--json", env={"STOPGO_TOKEN": site.ledger.tokens.issue("laptop", "carl")})
    judged = stopgo("hook", "codex", "--server", url, input=event("codex", "before", "note", {}))
    assert synced.returncode == 0 and read_answer("codex", judged.stdout)[0] == "deny"
    refused = stopgo("install", "codex", "--server", url, "--settings", tmp_path / "hooks.json")
    for text in (synced.stderr, judged.stdout, refused.stderr):
        assert "`carl`, is not under [principals]" in text and "--principal" not in text
    for command in (["log"], ["review", "list"], ["explain", "carl/s1"], ["erase", "carl/s1"]):
        assert json_lines(synced)[0]["folder"] in stopgo(*command).stderr
