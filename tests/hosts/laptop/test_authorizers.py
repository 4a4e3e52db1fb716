"""An authorizer is shared, so only the server asks it."""

import pytest

from opa_support import MockAuthorizer, table


@pytest.mark.slow
def test_the_server_asks_once_and_an_offline_laptop_denies(policy, own_site, new_front, laptop_of):
    with MockAuthorizer() as mock:
        mock.answer = lambda asked: {"result": asked["input"]["context"]["arguments"]["amount"] < 10}
        site = own_site(policy(toml=table(mock.url, more='tools = ["pay"]')))
        front = new_front(site.node)
        laptop = laptop_of(site, front)
        assert [laptop.do("pay", amount=1), laptop.do("pay", amount=50)] == ["permit", "deny"]
        front.is_down = True
        verdict, message = laptop.before("pay", amount=1)
        assert verdict == "deny" and "stopgo:offline" in message
        assert laptop.do("note") == "permit"
        assert [asked["input"]["subject"]["id"] for asked in mock.asked] == [laptop.name] * 2
