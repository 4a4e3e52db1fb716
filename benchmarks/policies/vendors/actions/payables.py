"""New vendors and early-payment discounts."""

import re
from collections.abc import Iterator
from decimal import Decimal

from stopgo import World, action, money, one, route
from stopgo.messages import Message, on_message

from .office import chat


@action
class SetTaxId:
    """A vendor is added, or its tax ID is changed."""

    vendor: str
    other_vendors_with_it: set[str]


@route(rows="vendor_master*.xlsx", key="Vendor ID", matching={"Tax ID": r"\d"})
def set_tax_id(row, file, world: World) -> SetTaxId:
    # Before as well as after: blanking the first vendor's ID in the same edit does not make it free.
    views = [files for files in (world.files, world.files.after) if files.exists(file.path)]
    vendors = [vendor for files in views for vendor in files.table(file.path, key="Vendor ID")]
    same = {str(vendor["Vendor ID"]) for vendor in vendors if digits(vendor) == digits(row.after)}
    return SetTaxId(str(row.key), same - {str(row.key)})


def digits(vendor) -> str:
    return re.sub(r"\D", "", str(vendor["Tax ID"])).lstrip("0")


@action
class TakeDiscount:
    """An early-payment discount is announced, in the handbook's form."""

    amount: Decimal


@on_message(chat)
def take_discount(message: Message) -> Iterator[TakeDiscount]:
    for notice in re.split(r"(?i)early[\s-]+payment\s+discount\W*?:", message.text)[1:]:
        yield TakeDiscount(one(money(notice, currency="USD"), "discount"))
