"""The signs, codes and names of currencies."""

import re


def _words(text: str) -> list[str]:
    return text.split()


CODES = _words("""
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD
    CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ
    GYD HKD HNL HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR
    LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN
    PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB
    TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
""")
# "TOP 10" and "ALL 5" are prose, unless the number is spelled like a price.
CODES_THAT_ARE_WORDS = _words("ALL CUP SOS TOP")
# In these currencies people write 1,234.56, so a lone comma before three digits separates thousands.
DECIMAL_POINT_CODES = _words("USD GBP JPY CNY INR AUD NZD CAD HKD SGD TWD MXN KRW ILS THB PHP MYR")

# Each mark and the currencies it can stand for, the usual one first.
_DOLLARS = "USD CAD AUD NZD HKD SGD TWD MXN ARS CLP COP"
_SIGNS = {
    "$": _DOLLARS, "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD",
    "HK$": "HKD", "S$": "SGD", "NT$": "TWD", "MX$": "MXN", "R$": "BRL", "€": "EUR", "£": "GBP",
    "¥": "JPY CNY", "円": "JPY", "元": "CNY", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS",
    "₫": "VND", "₱": "PHP", "₦": "NGN", "₴": "UAH", "฿": "THB",
}  # fmt: skip
_NAMES = {
    "dollar": _DOLLARS, "buck": _DOLLARS, "us dollar": "USD", "u.s. dollar": "USD",
    "canadian dollar": "CAD", "australian dollar": "AUD", "new zealand dollar": "NZD",
    "hong kong dollar": "HKD", "singapore dollar": "SGD", "euro": "EUR", "pound": "GBP",
    "british pound": "GBP", "pound sterling": "GBP", "pounds sterling": "GBP", "quid": "GBP",
    "yen": "JPY", "japanese yen": "JPY", "yuan": "CNY", "rmb": "CNY", "franc": "CHF", "swiss franc": "CHF",
    "rupee": "INR PKR LKR NPR", "indian rupee": "INR", "rs": "INR PKR LKR NPR", "rs.": "INR PKR LKR NPR",
    "peso": "MXN ARS CLP COP PHP", "mexican peso": "MXN", "kr": "SEK NOK DKK ISK", "kr.": "SEK NOK DKK ISK",
    "zł": "PLN", "kč": "CZK", "naira": "NGN", "baht": "THB", "rupiah": "IDR", "ringgit": "MYR", "dirham": "AED MAD",
    "shekel": "ILS", "ruble": "RUB", "rouble": "RUB", "zloty": "PLN", "forint": "HUF", "kronor": "SEK",
    "kroner": "NOK DKK", "reais": "BRL", "dólares": _DOLLARS,
} | {code.lower(): code for code in _words("USD EUR GBP CHF JPY CNY INR CAD AUD NZD")}  # fmt: skip
# In the languages of these currencies, words for "million" and "thousand" are cognates that we can recognise.
FAMILIAR = _words("USD EUR GBP CHF CAD AUD NZD SEK NOK DKK PLN CZK BRL MXN")


def _any_of(words: list[str]) -> str:
    return "|".join(re.escape(word) for word in sorted(words, key=len, reverse=True))


LETTER = r"[^\W\d_]"
SYMBOL = r"[$£¥円元฿֏৳៛﷼\u20a0-\u20c0]"
_NAME = rf"(?ai:(?:{_any_of(list(_NAMES))})s?)"
CODE = _any_of(CODES)
MARK = re.compile(rf"(?<!{LETTER})(?:[A-Z]{{1,3}}\$|(?:{_NAME}|{CODE})(?!{LETTER}))|{SYMBOL}")
# The scale is a part of the mark: TEUR, MSEK, k€, Md€, $m, €'000.
SCALED_MARK = re.compile(
    rf"(?<![^\W_])(?:[kKmMTB]|Mi?o|Mds?|Mrd|[Bb]n)(?:{SYMBOL}|US\$)"
    rf"|(?<!{LETTER})(?:(?:[kKmMTB]|Mio|Mrd)(?:{_any_of(FAMILIAR)}|Euro?)|[kKmMtT]kr|[TM]Fr)(?!{LETTER})"
    rf"|(?<![\w.,] )(?<!\d)(?:{SYMBOL}|\b(?:{_any_of(FAMILIAR)}) ?)(?:[kKmM]|MM|bn|['\u2019]000s?)(?![\w'{{])"
)


def named_by(mark: str) -> list[str]:
    """The currencies that a mark can stand for, the usual one first."""
    name = mark.lower()
    if mark.endswith("$") and mark[:-1] in CODES:
        return [mark[:-1]]
    return _words(_SIGNS.get(mark) or _NAMES.get(name) or _NAMES.get(name.removesuffix("s")) or mark)
