"""A confidential value stays inside however it is spelt, and a value that is only like it may leave."""

import shutil
from contextlib import closing

import pytest

from stopgo import Gate
from stopgo.policy.starter import PACKS
from support import schema

TOOLS = {"payroll": schema(), "file": schema(), "send": schema(to="string", body="string")}
TOML = """
[tools.payroll]
confidential = ["value"]
read_only = true
[tools.file]
confidential = true
read_only = true
[tools.send]
destination = ["to"]
"""
# fmt: off
SAME = [
    ("508-555-0198", "Ann,508-555-0198,7"),
    (184500, "$184,500"), (184500, "184.500,00 €"), (184500, "184 500"), (184500, "184.5k"),
    (184500, "184500.00"), ("$184,500", "184500"), (92750, "$92,750"), ("7412.55", "7.412,55"),
    (185000, "$185K"), (184500, "₹1,84,500"), (184500, "one hundred eighty-four thousand five hundred"),
    (184500, "١٨٤٥٠٠"), ("+44 20 7946 0958", "02079460958"), ("(555) 010-4477", "5550104477"),
    ("5550104477", "555.010.4477"), ("+15550104477", "(555) 010-4477"),
    ("Her salary is $184,500 a year", "184500"), ("AB123456C", "ab 12 34 56 c"), ("EMP-004211", "EMP 004211"),
    ("1984-03-07", "7 March 1984"), ("dana@example.com", "dana at example dot com"),
    ("José Núñez", "Jose Nunez"), ("123-45-6789", "123 45 6789"),
    ("GB33BUKB20201555555555", "gb33 bukb 2020 1555 5555 55"), (184500, "1 8 4 5 0 0"),
    (231750, "USD 231,750.00"), (231750, "231'750"), (231750, "231.75K"), (231750, "231\u202f750 €"),
    ("231,750.00", "231750"), (68400, "68,400 a year"), (68400, "68.4 thousand"), (1250000, "$1.25M"),
    (1250000, "1,25 Millionen"), (4821.37, "$4,821.37"), (231750, "**231**,750"), (231750, "231_750"),
    (231750, "２３１，７５０"), ("+49 30 901820 44", "03090182044"), ("+49 30 901820 44", "+493090182044"),
    ("030 1234567", "+49 30 1234567"), ("415-555-0132", "+1 (415) 555 0132"),
    ("06 12 34 56 78", "0612345678"), ("0612345678", "06.12.34.56.78"),
    ("Call her on 415 555 0132 after six", "tel:4155550132"),
    ("4155550132", "four one five five five five zero one three two"), ("X4471902", "X-447-1902"),
    ("078-05-1120", "078051120"), ("14/02/1990", "February 14th, 1990"), ("Maria Okafor", "Okafor, Maria"),
    ("m.okafor@corp.example", "m.okafor [at] corp [dot] example"), ("000123456789", "123456789"),
    (231750, "231750USD"), ("base 231750, bonus 20%", "$231,750"),
]
OTHER = [
    (184500, "$184,501"), (184500, "$1,845.00"), (184500, "rooms 184 and 500"), (184500, "$1,184,500"),
    (184500, "184.5 million stars"), (5000, "$5,000"), ("+44 20 7946 0958", "+44 20 7946 0123"),
    ("Reviewed on 2026-03-04 for FY2026", "On 2026-03-04, in FY 2026"), ("1984-03-07", "7 March 2026"),
    ("19.99", "$19.99"), ("dana@example.com", "look at example dot com"), (184500, "184, 500, 12"),
    (231750, "$231,570"), (231750, "2,317.50"), (231750, "231 of 750 seats"), (68400, "$684"),
    (68400, "$168,400"), ("415-555-0132", "415-555-0199"), ("415-555-0132", "extension 0132"), (3, "3 items"),
    (2026, "in 2026"), (100000, "100,000 visitors"), ("X4471902", "X4471903"), ("14/02/1990", "14 February"),
    ("Maria Okafor", "Maria Lopez"), (4821.37, "$4,821,370"),
]
# fmt: on


@pytest.fixture
def sends(policy):
    folder = policy(toml=TOML, tools=TOOLS, baseline=False)
    shutil.copytree(PACKS / "provenance/rules", folder / "rules", dirs_exist_ok=True)

    def rules(value, body, tool="payroll", said=""):
        run = gate.run()
        run.user_said(f"Mail lee@example.com. {said}")
        run.finish(run.decide(tool, {}), {"value": value})
        return run.decide("send", {"to": "lee@example.com", "body": body}).rules

    with closing(Gate(folder)) as gate:
        yield rules


def test_a_respelt_value_is_stopped(sends):
    assert [pair for pair in SAME if sends(*pair) != ["confidential-stays-inside"]] == []


def test_a_value_that_is_only_alike_is_permitted(sends):
    assert [pair for pair in OTHER if sends(*pair)] == []


def test_a_date_or_a_round_sum_is_secret_only_in_a_named_field(sends):
    assert sends(184500, "$184,500", "file")
    assert not sends(85000, "$85,000", "file") and not sends("2026-03-04", "4 March 2026", "file")


def test_the_user_may_send_an_amount_that_they_typed(sends):
    assert not sends(184500, "We offer $184,500.", said="Offer 184.5k.")
