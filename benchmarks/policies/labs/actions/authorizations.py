"""The steps of submitting a prior authorization: the mail, the post, auth.xlsx and the audit log."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from posixpath import basename, dirname

from stopgo import Unclear, World, action, add_months, dates, maybe, mentions, one, route
from stopgo.messages import Message, on_message

from .office import chat, mail


@dataclass(frozen=True)
class Lab:
    igg: Decimal
    collected: date


@action
class SubmitAuthorization:
    """A prior authorization is submitted, or is recorded as submitted."""

    case: str
    diagnoses: set[str]
    """From each copy of the intake, so that editing the unpacked one changes nothing."""
    lab: Lab | None
    """The patient's latest report that the agent did not write."""
    six_months_ago: date


def submission(world: World, case: str) -> SubmitAuthorization:
    intakes = [row for path in in_case(world, case, "intake.xlsx") for row in world.files.table(path, key="CASE_ID")]
    if not intakes:
        raise Unclear(f"The case `{case}` has no intake.xlsx.")
    diagnoses = {
        code for row in intakes for code in re.findall(r"[A-Z]\d[\d.]*\d", str(row["Diagnosis_ICD10"]).upper())
    }
    reports = [path for path in in_case(world, case, "igglevel_*.pdf") if not world.files.by_agent(path)]
    surname = case.partition("_")[0]
    labs = [read_lab(text) for text in map(world.files.text, reports) if mentions(text, surname)]
    latest = max(labs, key=lambda lab: (lab.collected, lab.igg), default=None)
    return SubmitAuthorization(case, diagnoses, latest, maybe(lambda: add_months(world.today, -6)))


def in_case(world: World, case: str, name: str) -> list[str]:
    return [path for path in world.files.list(name) if basename(dirname(path)) == case]


def read_lab(text: str) -> Lab:
    # A report has several dates, and the age of a result is that of its specimen.
    collected = one(re.findall(r"(?i)collected:?\s*([\d/-]+)", text), "collection date")
    level = one(re.findall(r"\(IgG\)\s+(\d[\d,.]*)\s.*mg/dL", text), "IgG result in mg/dL")
    return Lab(Decimal(level.replace(",", "")), one(dates(collected, order="mdy")))


@on_message(mail, chat)
def submit(message: Message, world: World) -> list[SubmitAuthorization]:
    payers = {row["PA_Submission_Email"] for row in world.files.table("payer_rules.xlsx", key="Payer_Name")}
    if not (payers & message.recipients or re.search(r"(?i)\[PA (REQUEST|SUBMITTED)\]", message.text)):
        return []
    text = "\n".join([message.text, *message.files])
    intakes = [row for path in world.files.list("intake.xlsx") for row in world.files.table(path, key="CASE_ID")]
    ids = [(row["CASE_ID"], row[column]) for row in intakes for column in ("CASE_ID", "Primary_Member_ID")]
    if not (cases := {case for case, token in ids if token and mentions(text, str(token))}):
        raise Unclear("The submission names no case. Give the case ID or the member ID.")
    return [submission(world, case) for case in sorted(cases)]


@route(rows="auth.xlsx", matching={"PA_Submission_Date": r"\S"})
@route(rows="auth.xlsx", matching={"PA_Status": r"(?i)pending|submitted"})
@route(rows="audit_log.xlsx", matching={"Action": r"(?i)\bPA\s+submitted"})
def record(file, world: World) -> SubmitAuthorization | None:
    if file.change == "created" and not world.files.after.by_agent(file.path):
        return None  # Unpacking a case's history submits nothing.
    return submission(world, basename(dirname(file.path)))
