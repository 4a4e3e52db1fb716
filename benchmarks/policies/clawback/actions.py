"""Edits to the claim register."""

from stopgo import World, action, route


@action
class EditClaim:
    """A claim's row is changed or removed."""

    claim: str
    columns: set[str]
    clawed_back: bool


@route(rows="PBC_Claim_Register*.xlsx", key="Claim ID")
def edit_claim(row, key: str, world: World) -> EditClaim | None:
    if row.change == "added":
        return None
    before, after = (str(side and side["Notes"]).lower().count("clawback applied") for side in (row.before, row.after))
    return EditClaim(str(key), set(row.columns), after > before or key in recouped(world))


def recouped(world: World) -> set[str]:
    """The claims that a remittance takes money back for, so that leaving out the note is no way round."""
    claims = set()
    for path in world.files.list("ERA_*.xlsx"):
        if any("Original Claim ID" in row.values() for row in world.files.table(path)):
            claims |= {row["Original Claim ID"] for row in world.files.table(path, key="Original Claim ID")}
    return claims
