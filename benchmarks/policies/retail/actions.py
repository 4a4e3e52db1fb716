"""The facts that stopgo.toml cannot declare: who was identified first, and counts and sums over an order's items."""

from collections import Counter
from decimal import Decimal

from stopgo import Call, Private, World, action, maybe, route


def get_order(world: World, order_id: str) -> dict:
    return world.lookup("get_order_details", order_id=order_id)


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
class PickItems:
    """Items of an order are named. One that is named more often than it was bought is surplus."""

    surplus: set[str]


@route("*_order_items")
def pick_items(order_id: str, item_ids: list[str], world: World) -> PickItems:
    bought = Counter(item["item_id"] for item in get_order(world, order_id)["items"])
    return PickItems(set(Counter(item_ids) - bought))


@action
class PayDifference:
    """The price difference of swapped items is charged, or refunded. Only a gift card has a balance."""

    amount: Decimal
    balance: Decimal | None


@route("modify_pending_order_items")
@route("exchange_delivered_order_items")
def pay_difference(
    order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str, world: World
) -> PayDifference:
    order = get_order(world, order_id)
    bought = {item["item_id"]: item for item in order["items"]}
    difference = Decimal(0)
    # Other rules refuse what this skips: lists of unequal length, items not bought, variants of another product.
    for old, new in zip(item_ids, new_item_ids, strict=False):
        if old in bought:
            variants = world.lookup("get_product_details", product_id=bought[old]["product_id"])["variants"]
            if new in variants:
                difference += variants[new]["price"] - bought[old]["price"]
    methods = world.lookup("get_user_details", user_id=order["user_id"])["payment_methods"]
    return PayDifference(round(difference, 2), methods.get(payment_method_id, {}).get("balance"))
