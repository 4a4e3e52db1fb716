from stopgo import action, route, running_total


@action
class Pay:
    account: str
    amount: int
    total: int = running_total("amount", by="account")


@route("pay")
def pay(account: str, amount: int) -> Pay:
    return Pay(account, amount)
