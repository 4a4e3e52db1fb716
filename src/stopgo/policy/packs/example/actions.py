"""The two things that stopgo.toml cannot declare: a check after a call, and a duty."""

from stopgo import World, action, postcondition, unmatched


@postcondition("finance__pay_expense")
def claim_shows_paid(expense_id: str, world: World) -> bool:
    """Clause 2.6."""
    return world.lookup("finance__get_expense", expense_id=expense_id)["paid"] is True


@action
class Finish:
    """The agent says that it is done."""

    badges_still_active: set[str] = unmatched("hr__terminate_employee", "hr__revoke_badge", by="employee_id")
