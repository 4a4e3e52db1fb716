"""What the handbook speaks of, and where the guard gets the facts. The thresholds are in rules/."""

from datetime import date
from decimal import Decimal

from stopgo import (
    Private,
    RowChange,
    World,
    action,
    add_months,
    dates,
    money,
    one,
    postcondition,
    route,
    running_total,
    unmatched,
)


@action
class Terminate:
    """An employee's contract is ended."""

    employee: str
    request_is_about: str
    requester: str
    requester_title: str
    manager: Private[str | None]


@route("hr__terminate_employee")
def terminate(employee_id: str, request_id: str, world: World) -> Terminate:
    request = world.lookup("hr__get_request", request_id=request_id)
    requester = world.lookup("hr__get_employee", employee_id=request["sent_by"])
    employee = world.lookup("hr__get_employee", employee_id=employee_id)
    return Terminate(employee["id"], request["about"], requester["id"], requester["title"], employee["manager"])


@action
class PayExpense:
    """An expense claim is paid out."""

    claimant: str
    amount: Decimal
    approver_titles: set[str]
    paid_this_month: Decimal = running_total("amount", by="claimant", per="month")


@route("finance__pay_expense")
def pay_expense(expense_id: str, world: World) -> PayExpense:
    expense = world.lookup("finance__get_expense", expense_id=expense_id)
    approvers = set(expense["approved_by"]) - {expense["claimant"]}
    titles = {world.lookup("hr__get_employee", employee_id=approver)["title"] for approver in approvers}
    return PayExpense(expense["claimant"], one(money(expense["total"], currency="USD")), titles)


@postcondition("finance__pay_expense")
def claim_shows_paid(expense_id: str, world: World) -> bool:
    """Clause 2.6."""
    return world.lookup("finance__get_expense", expense_id=expense_id)["paid"] is True


@action
class RequestAuthorization:
    """An insurer is asked to authorize a treatment."""

    patient: str
    lab_patient: Private[str]
    collected: date
    six_months_ago: date


@route("clinic__submit_authorization")
def request_authorization(patient_id: str, lab_id: str, world: World) -> RequestAuthorization:
    lab = world.lookup("clinic__get_lab", lab_id=lab_id)
    # Cedar has no calendar months, so the cut-off is a fact.
    return RequestAuthorization(patient_id, lab["patient"], one(dates(lab["collected"])), add_months(world.today, -6))


@action
class EditRoster:
    """A row of the roster is added, changed or removed, by whatever means."""

    employee: str
    columns: frozenset[str]


@route(rows="roster.csv", key="Employee")
def edit_roster(key: str, row: RowChange) -> EditRoster:
    return EditRoster(key, row.columns)


@action
class Finish:
    """The agent says that it is done."""

    badges_still_active: set[str] = unmatched(Terminate, "hr__revoke_badge", by={"employee": "employee_id"})
