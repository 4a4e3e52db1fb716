"""A word that may scale an amount is never passed over."""

from decimal import Decimal

import pytest

from stopgo.core.errors import Unclear
from stopgo.parsers.money import money
from stopgo.parsers.tokens import mentions

# fmt: off
SCALED = [
    "€5 Millionen", "₹2 Cr", "$5 bil", "$1 and a half million", "€3 Milliarden", "€2,5 milliards", "R$ 5 mil",
    "R$ 2 milhões", "₹3 lacs", "₹5 L", "$2 tril", "5 млн ₽", "₽5 тыс.", "5万円", "¥3 億", "PLN 5 tys.",
    "TEUR 500", "500 TEUR", "Mio. € 5", "k€ 12", "5 Md€", "5 Millionen Euro", "5 millions d'euros",
    "$5 (in thousands)", "All figures in millions. Revenue: $5", "$5 **million**", "$1 1/2 million",
    "$2 million and a half", "₹2 crore 50 lakh", "between $5 and $10 million", "$5+ million", "$5 milion",
    "IDR 5 juta", "₫5 triệu", "₺5 bin", "KES elfu 5", "$5 x 1000", "$5 T", "half a million euros",
    "$5 and a half", "€2 miljoen", "$3 thou", "$5 or 6 million", "Amount ($000s): 45", "M$ 5",
    "Budget: €12 Mill.", "€7 mld", "£3 squillion", "$4 Bio.", "CHF 2 Mia.", "SEK 5 miljarder", "5 mkr",
    "₹4.5 Lk", "Rs 3 arab", "₹12 LPA", "₩5천만", "¥2 wan", "AED 3 مليون", "€6 εκατ.", "€1 million et demi",
    "€2 y medio millones", "$3 and three quarters billion", "$2¼ million", "a quarter of a million dollars",
    "$7 MM", "$8 hundred-thousand", "USD (millions): 14", "EUR Tsd. 40", "$9  billion", "$6-odd million",
    "Wire $2 mm today", "$3 Gs", "€4 mila", "4 mil euros", "$5 mil millones", "HUF 9 milliárd",
    "Transfer 3 miljoen euro", "$1.5 bill", "£2 thousnd", "$12 (MM)", "$2 million 300 thousand",
    "$2 point 5 million", "₱3 milyon", "฿5 ล้าน", "$4 dozen", "two and a half thousand dollars",
    "$10 to $20k", "€5 millones", "NGN 5 dubu", "$5 × 10⁶", "Millions of USD: 8", "€9 Hunderttausend",
    "$3\nbil", "₹7 Crs", "€5 miliardi", "$1.5 zorblax", "NGN 5 zorblax", "$5 mil",
]
PLAIN = [
    ("$5 for lunch", "5"), ("$40 refund", "40"), ("a $20 bill", "20"), ("$5 billed monthly", "5"),
    ("$200 mileage claim", "200"), ("$4 milk", "4"), ("€50 Gutschein", "50"), ("€5 für Kaffee", "5"),
    ("$5 per million tokens", "5"), ("$100 a quarter", "100"), ("$30 Uber ride", "30"),
    ("$1,250.00 ACH", "1250"), ("$12 tip", "12"), ("$500 credit", "500"), ("£20 VAT", "20"),
    ("$5 and a coffee", "5"), ("₹500 cashback", "500"), ("€20 pour le taxi", "20"), ("Pay Miller $40", "40"),
    ("$40 to Bill", "40"), ("$75 billing error", "75"), ("$10 half price", "10"),
    ("Thanks a million. The fee is $5", "5"), ("$5 million and $10", "5000000 10"),
    ("3 invoices in EUR, total 50 EUR", "50"), ("$9 PO-1234", "9"), ("KES 500 refund", "500"),
    ("$60 in March", "60"), ("$40.5 refund", "40.5"), ("Invoice 12: $300 due 1/2/2026", "300"),
    ("$15 parking", "15"), ("$250 deductible", "250"), ("$35 late fee", "35"), ("$60 Amazon voucher", "60"),
    ("€80 Anzahlung", "80"), ("€15 de frais", "15"), ("$45 Lyft", "45"), ("$18 pizza", "18"),
    ("$99 annual plan", "99"), ("£30 rail fare", "30"), ("$500 milestone payment", "500"),
    ("$20 million grant", "20000000"), ("$70 minimum", "70"), ("$12 billable", "12"),
    ("Refund $25 to Mila", "25"), ("$300 trial", "300"), ("$55 million. Half is due now", "55000000"),
    ("$6 per dozen", "6"), ("$1,000 threshold", "1000"), ("$75 AWS invoice", "75"), ("$14 oil change", "14"),
    ("$8 ice cream", "8"), ("$120 (hotel)", "120"), ("$40 and change the date", "40"),
    ("$2,400 Q3 bonus", "2400"), ("$19.99 USB cable", "19.99"), ("₹900 dinner", "900"),
    ("¥3000 ramen", "3000"), ("$89 Hilton", "89"), ("$50 tax and $5 tip", "50 5"),
    ("We drove 40 miles; $22 tolls", "22"), ("$150 gross", "150"), ("$10 a month", "10"),
    ("Send $600 ASAP", "600"), ("€100 cadeau", "100"), ("$25 military discount", "25"), ("$5 bills", "5"),
    ("$3,200 MRR", "3200"), ("1,500 USD wire", "1500"), ("The $65 bill is paid", "65"),
    ("$50 isn't enough", "50"), ("$40 in Milan", "40"),
]
# fmt: on


@pytest.mark.parametrize("text", SCALED)
def test_a_scale_that_is_not_read_is_unclear(text):
    with pytest.raises(Unclear):
        money(text)


@pytest.mark.parametrize(("text", "expected"), PLAIN)
def test_an_ordinary_word_beside_an_amount_changes_nothing(text, expected):
    assert money(text) == [Decimal(amount) for amount in expected.split()]


@pytest.mark.parametrize(
    ("text", "value"), [("€5 Millionen", 5), ("€5 Millionen", 5_000_000), ("₹2 Cr", 2), ("1 and a half million", 1)]
)
def test_a_mention_with_such_a_scale_is_unclear(text, value):
    with pytest.raises(Unclear):
        mentions(text, value)


def test_a_mention_beside_a_unit_or_another_scaled_number_is_clear():
    assert mentions("5 kg", 5) and mentions("5 miles", 5) and mentions("$5 for lunch", 5)
    assert not mentions("€5 Millionen", 7)
