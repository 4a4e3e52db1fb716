"""Secrets: keys whose issuer gives them a known form, private keys, and credentials that the text names as such."""

import re
from collections.abc import Iterator

from stopgo.parsers.detectors.credentials import credentials, is_placeholder

_FORMS = (
    r"(?:AKIA|ASIA)[A-Z2-7]{16}(?![A-Za-z0-9])",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{36,}+|github_pat_\w{40,}+|glpat-[\w-]{20,}+",
    r"xox[abeprs]-[0-9][\w-]{18,}+|xapp-[0-9]-[\w-]{18,}+|hooks\.slack\.com/services/T[\w/]{30,}+",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{20,}+|whsec_[A-Za-z0-9+/=]{24,}+",  # Stripe
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{32,}+|sk-[A-Za-z0-9]{32,}+",  # Model providers
    r"AIza[\w-]{35}|ya29\.[\w-]{30,}+|GOCSPX-[\w-]{28}",  # Google
    r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,}+|hf_[A-Za-z0-9]{34,}+|dckr_pat_[\w-]{27,}+",
    r"SG\.[\w-]{22}\.[\w-]{43}|do[opr]_v1_[0-9a-f]{64}|shp(?:at|ss|ca)_[0-9a-f]{32}|hvs\.[\w-]{24,}+",
    r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
)
_KEY = re.compile(
    rf"(?<![A-Za-z0-9])(?:{'|'.join(_FORMS)})|(?<![\w-])eyJ[\w-]{{8,}}+\.eyJ[\w-]{{8,}}+\.[\w-]{{16,}}+", re.ASCII
)
_PEM = re.compile(r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=[\s\"',+]{0,40}[A-Za-z0-9+/:-]{8})")
_PEM_END = re.compile(r"-----END [A-Z0-9 ]{0,40}-----")
_IN_URL = re.compile(r"://[^\s/:@]{0,100}+:([^\s/@]{3,200}+)@[\w\[]")
_HEADER = re.compile(
    r"(?i)authorization[\\\"']{0,2}\s{0,4}[:=]\s{0,4}[\\\"']{0,2}(?:bearer|basic|token) ([\w.~+/=-]{12,}+)"
)


def secrets(text: str) -> Iterator[tuple[int, int]]:
    yield from (found.span() for found in _KEY.finditer(text))
    position = 0
    while found := _PEM.search(text, position):
        end = _PEM_END.search(text, found.end())
        position = end.end() if end else len(text)  # A key that was cut short is still mostly there.
        yield found.start(), position
    yield from (found.span(1) for found in _IN_URL.finditer(text) if not is_placeholder(found[1]))
    yield from (found.span(1) for found in _HEADER.finditer(text) if not found[1].replace("_", "").isupper())
    yield from credentials(text)
