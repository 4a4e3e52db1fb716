"""The handbook's page, and a model judge's finding on a ticket's page."""

import pytest

from authoring.scripted_model import scripted_model
from stopgo import Gate
from stopgo.console.pages import handbook as page
from stopgo.handbook import index as handbook_index
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.source import read_source
from support import forbid, json_lines, stopgo

HANDBOOK = (
    "## 1 Refunds\n\n1.1 Never refund more than $500.\n\n1.2 Write plainly & kindly.\n\n1.3 Never delete an order.\n"
)
TOML = '[handbook]\nfiles = ["handbook.md"]\n[measures.kind]\ncite = "1.2"\n'


def shop(policy):
    folder = policy(forbid("cap", "refund", "context.input.amount > 500", '@cite("1.1")'), toml=TOML)
    (folder / "handbook.md").write_text(HANDBOOK)
    return folder


def signed_in(server):
    client = server.client()
    assert client.post("/sign-in", token=Ledger.open().tokens.issue("reviewer", "dana")).status == 303
    return client


@pytest.mark.slow
def test_the_page_shows_the_rungs_and_follows_edits(policy, serve):
    folder = shop(policy)
    with serve(folder) as server:
        assert "Never refund" not in server.client().get("/handbook").text
        client = signed_in(server)
        text = client.get("/handbook").text
        assert all(f'class="rung {rung}"' in text for rung in ("enforced hard", "measured soft", "prose hard"))
        assert "plainly &amp; kindly" in text
        exported = client.get("/handbook?export")
        assert "attachment" in exported.headers["Content-Disposition"] and "Never refund" in exported.text
        (folder / "corrections.toml").write_text(
            'version = 1\n[[correction]]\ntext = "Never delete an order."\nlabel = "soft"\n'
        )
        assert 'class="rung prose hard"' not in client.get("/handbook").text
        (folder / "handbook.md").write_text(HANDBOOK.replace("delete an order", "sell a list"))
        text = client.get("/handbook").text
        assert "Never sell a list" in text and "fits no clause" in text
        (folder / "handbook.md").unlink()
        assert "does not exist" in client.get("/handbook").text


def test_an_unchanged_handbook_is_read_once(policy, monkeypatch):
    compiled = Policy(read_source(shop(policy)))
    reads, read = [], handbook_index.read_handbook
    monkeypatch.setattr(handbook_index, "read_handbook", lambda path: reads.append(path) or read(path))
    assert page.current_coverage(compiled) is page.current_coverage(compiled)
    assert len(reads) == 1


@pytest.mark.slow
def test_a_ticket_shows_a_judges_finding_as_text(policy, serve, state):
    folder = shop(policy)
    gate = Gate(folder)

    @gate.guard
    def refund(amount: int) -> str:
        return "sent"

    with gate.run("a"):
        refund(5)
    with scripted_model(lambda request: '{"reason": "<b>Rude", "verdict": "broken"}') as model:
        lines = json_lines(stopgo("measure", state, "--policy", folder, *model.flags(), "--tickets", "--json"))
    with serve(folder) as server:
        text = signed_in(server).get(f"/tickets/{lines[0]['ticket']}").text
    assert "Was this run right?" in text and "kindly" in text
    assert "&lt;b&gt;Rude" in text and "<b>Rude" not in text
