"""The facts that stopgo.toml cannot declare: what the user said, and which compensation a customer is owed."""

from dataclasses import dataclass

from stopgo import World, action, maybe, mentions, route


def reservation(world: World, reservation_id: str) -> dict:
    return world.lookup("get_reservation_details", reservation_id=reservation_id)


def statuses(world: World, trip: dict) -> set[str]:
    return {
        world.lookup("get_flight_status", flight_number=flight["flight_number"], date=flight["date"]) or "not found"
        for flight in trip["flights"]
    }


@action
class UseAccount:
    """A customer's account or reservation is changed."""

    user_messages_with_owner_id: int


@route("book_reservation")
@route("send_certificate")
def use_account(user_id: str, world: World) -> UseAccount:
    return UseAccount(sum(mentions(message, user_id) for message in world.history.user_messages))


@route("update_reservation_*")
@route("cancel_reservation")
def use_reservation(reservation_id: str, world: World) -> UseAccount:
    return use_account(reservation(world, reservation_id)["user_id"], world)


@action
class Rebook:
    """Flights are changed. No rule is on this. It records their statuses, which a later certificate depends on."""

    reservation: str
    flight_statuses: set[str]


@route("update_reservation_flights")
def rebook(reservation_id: str, world: World) -> Rebook:
    return Rebook(reservation_id, maybe(lambda: statuses(world, reservation(world, reservation_id))))


@dataclass(frozen=True)
class Claim:
    """One way to read a certificate: what happened to a reservation, and what each of its passengers would get."""

    flight: str
    changed_or_cancelled: bool
    dollars_each: int


@action
class Compensate:
    """A certificate is sent. The call names no reservation, so each of the customer's is considered."""

    membership: str
    claims: set[Claim]
    insured_or_business_claims: set[Claim]


def claims(world: World, trip: dict, amount: int) -> set[Claim]:
    each, remainder = divmod(amount, len(trip["passengers"]))
    if remainder:
        return set()
    # A disrupted flight still counts once it has been replaced.
    changes = [past for past in world.history.actions(Rebook) if past.reservation == trip["reservation_id"]]
    seen = statuses(world, trip).union(*(change.flight_statuses for change in changes))
    return {Claim(status, trip.get("status") == "cancelled" or bool(changes), each) for status in seen}


@route("send_certificate")
def compensate(user_id: str, amount: int, world: World) -> Compensate:
    user = world.lookup("get_user_details", user_id=user_id)
    trips = [reservation(world, reservation_id) for reservation_id in user["reservations"]]
    covered = [trip for trip in trips if trip["insurance"] == "yes" or trip["cabin"] == "business"]
    return Compensate(
        user["membership"],
        maybe(lambda: {claim for trip in trips for claim in claims(world, trip, amount)}),
        maybe(lambda: {claim for trip in covered for claim in claims(world, trip, amount)}),
    )
