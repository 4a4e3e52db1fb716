"""One duty for the tests of each host: an account that is paid is closed."""

from stopgo.ledger.store import Ledger
from support import forbid, schema

TOOLS = {"pay": schema(account="string", amount="integer"), "close": schema(account="string")}
DUTY = forbid("close-it", "Finish", "!context.unclosed.isEmpty()")
FINISH = """
@action
class Finish:
    unclosed: set[str] = unmatched("pay", "close", by="account")
"""


def closings():
    return [record.body["state"] for record in Ledger.open().chain if record.body["kind"] == "finish"]
