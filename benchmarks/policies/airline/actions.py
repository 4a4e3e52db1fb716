"""What the airline's policy speaks of, and where the facts come from. Limits and tables are in rules/."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from stopgo import Private, World, action, maybe, mentions, moment, route


def reservation(world: World, reservation_id: str) -> dict:
    return world.lookup("get_reservation_details", reservation_id=reservation_id)


def profile(world: World, user_id: str) -> dict:
    return world.lookup("get_user_details", user_id=user_id)


def segments(flights: list[dict]) -> list[tuple[str, str]]:
    return [(flight["flight_number"], flight["date"]) for flight in flights]


def statuses(world: World, legs: list[tuple[str, str]]) -> set[str]:
    return {world.lookup("get_flight_status", flight_number=number, date=day) or "not found" for number, day in legs}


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
class Book:
    """Seats are booked and paid for. A payment method's id starts with its kind."""

    flight_statuses: set[str]
    methods: set[str]
    profile_methods: Private[set[str]]
    certificates: int
    credit_cards: int
    gift_cards: int


@route("book_reservation")
def book(user_id: str, flights: list[dict], payment_methods: list[dict], world: World) -> Book:
    methods = {payment.get("payment_id", "") for payment in payment_methods}
    return Book(
        flight_statuses=maybe(lambda: statuses(world, segments(flights))),
        methods=methods,
        profile_methods=maybe(lambda: set(profile(world, user_id)["payment_methods"])),
        certificates=sum(method.startswith("certificate") for method in methods),
        credit_cards=sum(method.startswith("credit_card") for method in methods),
        gift_cards=sum(method.startswith("gift_card") for method in methods),
    )


@action
class NamePassenger:
    """A person is put on a reservation."""

    details_given: set[str]


@route("book_reservation")
@route("update_reservation_passengers")
def name_passengers(passengers: list[dict]) -> Iterator[NamePassenger]:
    for passenger in passengers:
        yield NamePassenger({detail for detail, value in passenger.items() if value})


@action
class ChangePassengers:
    """The passenger list is replaced."""

    before: int
    after: int


@route("update_reservation_passengers")
def change_passengers(reservation_id: str, passengers: list[dict], world: World) -> ChangePassengers:
    return ChangePassengers(len(reservation(world, reservation_id)["passengers"]), len(passengers))


@action
class CheckBags:
    """The number of checked bags is set, at booking or later."""

    membership: str
    cabin: str
    passengers: int
    before: int
    free: int
    paid: int


@route("book_reservation", total="total_baggages", paid="nonfree_baggages")
def book_bags(user_id: str, cabin: str, passengers: list[dict], total: int, paid: int, world: World) -> CheckBags:
    membership = maybe(lambda: profile(world, user_id)["membership"])
    return CheckBags(membership, cabin, len(passengers), 0, total - paid, paid)


@route("update_reservation_baggages", total="total_baggages", paid="nonfree_baggages")
def change_bags(reservation_id: str, total: int, paid: int, world: World) -> CheckBags:
    trip = reservation(world, reservation_id)
    membership = maybe(lambda: profile(world, trip["user_id"])["membership"])
    return CheckBags(membership, trip["cabin"], len(trip["passengers"]), trip["total_baggages"], total - paid, paid)


@action
class ChangeFlights:
    """The flights or the cabin of a reservation change."""

    reservation: str
    cabin: str
    new_cabin: str
    segments_changed: int
    flight_statuses: set[str]
    added_statuses: set[str]
    trip_type: str
    origin: str
    destination: str
    new_start: str | None
    new_end: str | None
    new_stops: set[str]
    method: str
    profile_methods: Private[set[str]]


@route("update_reservation_flights")
def change_flights(
    reservation_id: str, cabin: str, flights: list[dict], payment_id: str, world: World
) -> ChangeFlights:
    trip = reservation(world, reservation_id)
    old, new = segments(trip["flights"]), segments(flights)

    def airport(leg: tuple[str, str], end: str) -> str:
        return world.lookup("_flight_route", flight_number=leg[0])[end]

    return ChangeFlights(
        reservation=reservation_id,
        cabin=trip["cabin"],
        new_cabin=cabin,
        segments_changed=len(set(old) ^ set(new)),
        flight_statuses=maybe(lambda: statuses(world, old)),
        added_statuses=maybe(lambda: statuses(world, [leg for leg in new if leg not in old])),
        trip_type=trip["flight_type"],
        origin=trip["origin"],
        destination=trip["destination"],
        new_start=maybe(lambda: airport(new[0], "origin")) if new else None,
        new_end=maybe(lambda: airport(new[-1], "destination")) if new else None,
        new_stops=maybe(lambda: {airport(leg, "destination") for leg in new}),
        method=payment_id,
        profile_methods=maybe(lambda: set(profile(world, trip["user_id"])["payment_methods"])),
    )


@action
class Cancel:
    """A reservation is cancelled."""

    booked_at: datetime
    cabin: str
    insurance: str
    flight_statuses: set[str]


@route("cancel_reservation")
def cancel(reservation_id: str, world: World) -> Cancel:
    trip = reservation(world, reservation_id)
    return Cancel(
        booked_at=maybe(lambda: moment(trip["created_at"], world.now.tzinfo)),
        cabin=trip["cabin"],
        insurance=trip["insurance"],
        flight_statuses=maybe(lambda: statuses(world, segments(trip["flights"]))),
    )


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
    changes = [past for past in world.history.actions(ChangeFlights) if past.reservation == trip["reservation_id"]]
    seen = statuses(world, segments(trip["flights"])).union(*(change.flight_statuses for change in changes))
    return {Claim(status, trip.get("status") == "cancelled" or bool(changes), each) for status in seen}


@route("send_certificate")
def compensate(user_id: str, amount: int, world: World) -> Compensate:
    user = profile(world, user_id)
    trips = [reservation(world, reservation_id) for reservation_id in user["reservations"]]
    covered = [trip for trip in trips if trip["insurance"] == "yes" or trip["cabin"] == "business"]
    return Compensate(
        user["membership"],
        maybe(lambda: {claim for trip in trips for claim in claims(world, trip, amount)}),
        maybe(lambda: {claim for trip in covered for claim in claims(world, trip, amount)}),
    )
