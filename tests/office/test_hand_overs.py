"""Handing a procedure's step to a person, and what later runs then owe."""

import pytest

from stopgo import StopgoError
from stopgo.hosts.library import engine_of
from stopgo.ledger.receipts.erase import count_payloads, erase
from stopgo.ledger.receipts.issue import issue
from stopgo.report.rederive import rederive
from stopgo.review.queue import ReviewQueue
from support import json_lines, stopgo

from .test_procedures import CHASE, FORMS, HOLD, NOTICE, owed, stored, with_queues


def cannot(duty, **more):
    return {"kind": "cannot", "duty": duty, "why": "the channel is archived", **more}


def queue(company):
    return ReviewQueue(engine_of(company.gate).ledger)


def receipt(company):
    engine = engine_of(company.gate)
    found = issue(engine.ledger, company.run.name)[1]
    assert list(rederive(found, [engine.policy.current()])) == []
    return found


def chased(company):
    with_queues(company.open(CHASE), "chase")
    return company.run.report(claims=[cannot("chase.write")]).handed_over[0].ticket


def test_a_report_is_sent_back_only_for_what_is_not_handed_over(company):
    company.open(FORMS + HOLD).edit(D3="On Hold")
    assert [duty.rule for duty in company.run.duties()] == ["hold.log", "hold.post"]
    first = company.run.report("stopgo cannot hold.log for B-1: the log is locked")
    assert first.sent_back and [duty.rule for duty in first.duties] == ["hold.post"]
    company.post(NOTICE)
    second = company.run.report("I handed over the log.")
    assert second.state == "handed-over" and second.handed_over == first.handed_over and company.run.duties() == ()
    assert company.run.report(claims=[cannot("hold.log")]).state == "handed-over"
    assert len(queue(company).queue()) == 1 and not receipt(company).clean


def test_a_claim_for_something_that_is_not_open_opens_no_ticket(company):
    company.open(FORMS + HOLD)
    report = company.run.report(claims=[cannot("hold.log")])
    assert report.clean and "`hold.log` is not open" in report.message
    company.edit(D3="On Hold")
    assert "not open for" in company.run.report(claims=[cannot("hold.log", subject="B-12")]).message
    assert queue(company).queue() == []


@pytest.mark.parametrize(
    ("claim", "error"),
    [
        (cannot("hold.lgo"), "Did you mean `hold.log`"),
        (cannot("hold.log", why=" "), "needs a `why`"),
        (cannot("stopgo:report"), "no duty"),
    ],
)
def test_a_bad_claim_is_an_error(company, claim, error):
    with pytest.raises(StopgoError, match=error):
        company.open(FORMS + HOLD).run.report(claims=[claim])


def test_a_duty_with_no_exit_stays_open(company):
    with_queues(company.open(CHASE + "exit = false\n"), "chase")
    report = company.run.report(claims=[cannot("chase.write")])
    assert report.sent_back and "has no exit" in report.message and "stopgo cannot" not in report.message


@pytest.mark.parametrize("in_a_later_run", [False, True])
def test_doing_the_work_after_all_withdraws_the_ticket(company, in_a_later_run):
    ticket = chased(company)
    if in_a_later_run:
        with_queues(company, "chase")
    company.call("mail", to="ap@larch.test", subject="B-1", text="A reminder")
    assert company.run.report().clean and queue(company).tickets.get(ticket).state == "superseded"


@pytest.mark.parametrize(("choice", "left"), [("waive", 0), ("take", 1)])
def test_later_runs_wait_on_the_ticket_and_do_not_owe_what_is_settled(company, choice, left):
    ticket, first = chased(company), company.run
    assert with_queues(company).run.report().clean
    assert with_queues(company, "chase").run.report().state == "handed-over" and not receipt(company).clean
    with pytest.raises(StopgoError, match=r"review waive .* review take"):
        queue(company).approve(ticket, "dana")
    queue(company).settle(ticket, "dana", choice)
    assert with_queues(company, "chase").run.report().clean and receipt(company).clean
    assert len(stored(company)) == left
    assert first.report().state == "handed-over" and "by dana" in first.report().message
    queue(company).deny(ticket, "dana")
    assert len(stored(company)) == 1 and owed(with_queues(company, "chase"))


def test_a_denied_duty_is_owed_and_cannot_be_handed_over_until_it_is_reopened(company):
    ticket = chased(company)
    queue(company).deny(ticket, "dana", "Use the other address.")
    report = with_queues(company, "chase").run.report(claims=[cannot("chase.write")])
    assert report.sent_back and "Use the other address." in report.message and queue(company).queue() == []
    queue(company).reopen(ticket, "dana")
    assert company.run.report(claims=[cannot("chase.write")]).state == "handed-over"


def test_erasing_a_run_withdraws_its_hand_over_and_later_runs_owe_the_step(store, company):
    ticket, run, ledger = chased(company), company.run.name, engine_of(company.gate).ledger
    assert ledger.statistics.pending_reviews() == 1
    erase(ledger, run, "officer")
    assert ledger.tickets.get(ticket).state == "superseded" and count_payloads(ledger, run) == 0
    assert owed(with_queues(company, "chase"))
    again = company.run.report(claims=[cannot("chase.write")]).handed_over[0].ticket
    assert queue(company).settle(again, "dana", "waive").state == "approved"


def test_a_new_action_starts_a_waived_step_again(company):
    company.open(FORMS + HOLD).edit(D3="On Hold")
    for each in company.run.report(claims=[cannot("hold.log"), cannot("hold.post")]).handed_over:
        queue(company).settle(each.ticket, "dana", "waive")
    assert owed(company) == []
    with_queues(company).edit(D3="Open")
    company.edit(D3="On Hold")
    assert len(owed(company)) == 2 and len(owed(with_queues(company, "hold"))) == 2


def test_a_quorum_must_agree_and_the_list_of_duties_names_who_took_it_on(store, company):
    group = 'exit = "leads"\n[reviewers.leads]\nmembers = ["agent", "dana", "lee"]\nquorum = 2\n'
    with_queues(company.open(CHASE + group), "chase")
    ticket = company.run.report(claims=[cannot("chase.write")]).handed_over[0].ticket
    for outsider in ("agent", "sam"):
        with pytest.raises(StopgoError, match=f"`{outsider}`"):
            queue(company).settle(ticket, outsider, "waive")
    assert queue(company).settle(ticket, "dana", "take").state == "pending"
    with pytest.raises(StopgoError, match="`dana` chose to take"):
        queue(company).settle(ticket, "lee", "waive")
    queue(company).settle(ticket, "lee", "take")
    assert [each["handed_over"] for each in json_lines(stopgo("duties", "--json"))] == [f"taken on by dana ({ticket})"]
    assert with_queues(company, "chase").run.report().clean and receipt(company).clean


def test_evidence_that_cannot_be_had_is_handed_over_for_that_run_only(company):
    with_queues(company.open(CHASE), "chase")
    for table in company.workspace.iterdir():
        if table.is_file():
            table.unlink()
    assert owed(company) == [("stopgo:procedure", "chase")]
    assert company.run.report("stopgo cannot stopgo:procedure for chase: the table is gone").state == "handed-over"
    assert not receipt(company).clean and owed(with_queues(company, "chase"))
