"""What the shop's policy speaks of, and where the facts come from. Statuses and lists are in rules/."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from stopgo import Call, Private, World, action, maybe, route


def get_order(world: World, order_id: str) -> dict:
    return world.lookup("get_order_details", order_id=order_id)


def wallet(world: World, order: dict) -> dict:
    return world.lookup("get_user_details", user_id=order["user_id"])["payment_methods"]


def variants(world: World, item: dict) -> dict:
    return world.lookup("get_product_details", product_id=item["product_id"])["variants"]


def dollars(number: float) -> Decimal:
    return round(Decimal(str(number)), 2)


@action
class Serve:
    """Records are read or changed. The customer is the first one that this conversation identified."""

    customer: str | None
    owner: Private[str | None]


def customer(world: World) -> str | None:
    found = (call for call in world.history.calls() if call.tool.startswith("find_user_id_by_"))
    return next((call.result for call in found if call.outcome == "success"), None)


@route("get_*_details")
@route("list_all_product_types")
@route("modify_user_address")
def serve(call: Call, world: World) -> Serve:
    return Serve(customer(world), call.arguments.get("user_id"))


@route("*_pending_order*")
@route("*_delivered_order_items")
def serve_order(order_id: str, world: World) -> Serve:
    return Serve(customer(world), maybe(lambda: get_order(world, order_id)["user_id"]))


@action
class ChangeOrder:
    """An order is cancelled or modified before it ships."""

    status: str


@route("*_pending_order*")
def change_order(order_id: str, world: World) -> ChangeOrder:
    return ChangeOrder(get_order(world, order_id)["status"])


@action
class SendBack:
    """Items of an order are returned or exchanged."""

    status: str


@route("*_delivered_order_items")
def send_back(order_id: str, world: World) -> SendBack:
    return SendBack(get_order(world, order_id)["status"])


@action
class PickItems:
    """Items of an order are named. One that is named more often than it was bought is surplus."""

    surplus: set[str]


@route("*_order_items")
def pick_items(order_id: str, item_ids: list[str], world: World) -> PickItems:
    bought = Counter(item["item_id"] for item in get_order(world, order_id)["items"])
    return PickItems(set(Counter(item_ids) - bought))


@action
class SwapItem:
    """One item takes the place of another."""

    old: str
    new: str
    variants: set[str]
    in_stock: set[str]


@action
class Charge:
    """A payment method is charged, or refunded if the amount is negative. Only a gift card has a balance."""

    method: str
    profile_methods: Private[set[str]]
    amount: Decimal
    balance: Decimal | None


def charge(world: World, order: dict, method: str, amount: Decimal) -> Charge:
    def balance() -> Decimal | None:
        card = wallet(world, order).get(method, {})
        return dollars(card["balance"]) if card.get("source") == "gift_card" else None

    return Charge(method, maybe(lambda: set(wallet(world, order))), amount, maybe(balance))


@route("modify_pending_order_items")
@route("exchange_delivered_order_items")
def swap_items(
    order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str, world: World
) -> Iterator[SwapItem | Charge]:
    order = get_order(world, order_id)
    bought = {item["item_id"]: item for item in order["items"]}
    difference = Decimal(0)
    # Other rules refuse what this skips: lists of unequal length, items not bought, variants of another product.
    for old, new in zip(item_ids, new_item_ids, strict=False):
        if old in bought:
            options = variants(world, bought[old])
            yield SwapItem(old, new, set(options), {key for key, option in options.items() if option["available"]})
            if new in options:
                difference += dollars(options[new]["price"]) - dollars(bought[old]["price"])
    yield charge(world, order, payment_method_id, difference)


@action
class SwitchPayment:
    """An order is moved to another payment method."""

    method: str
    original_method: str


@route("modify_pending_order_payment")
def switch_payment(order_id: str, payment_method_id: str, world: World) -> Iterator[SwitchPayment | Charge]:
    order = get_order(world, order_id)
    payment = order["payment_history"][0]
    yield SwitchPayment(payment_method_id, payment["payment_method_id"])
    yield charge(world, order, payment_method_id, dollars(payment["amount"]))


@action
class Refund:
    """Returned items are refunded."""

    method: str
    original_method: str
    gift_cards: Private[set[str]]


@route("return_delivered_order_items")
def refund(order_id: str, payment_method_id: str, world: World) -> Refund:
    order = get_order(world, order_id)
    cards = maybe(lambda: {key for key, method in wallet(world, order).items() if method["source"] == "gift_card"})
    return Refund(payment_method_id, order["payment_history"][0]["payment_method_id"], cards)
