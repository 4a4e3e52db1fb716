"""Read the recipients of a mail, accepting only what every mail server reads the same way."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from email.errors import HeaderParseError
from email.header import decode_header, make_header

from stopgo.core.errors import Unclear

__all__ = ["addresses", "domains"]

_QUOTED = r'"(?:[^"\\\r\n]|\\[^\r\n])*+"'
_COMMENT = r'\([^()"\\<>\r\n]*+\)'
_ENTRY = re.compile(rf'(?P<entry>(?:{_QUOTED}|{_COMMENT}|[^"(),;:\r\n])*+)(?P<end>[,;:\r\n]|\Z)')
_NAMED = re.compile(
    rf'(?P<name>(?:{_QUOTED}|{_COMMENT}|[^"()<>\\])*+)<(?P<address>[^<>]*+)>\s*+(?P<comment>{_COMMENT})?'
)
_BARE = re.compile(rf"(?P<name>)(?P<address>[^\s()]++)\s*+(?P<comment>{_COMMENT})?")
_ENCODED_WORD = re.compile(r"=\?[^?\s]{1,40}\?[bBqQ]\?[^?\s]{0,1000}\?=")
_NAME_WORD = re.compile(r'[^\s"<>()\[\],;:\\]++')
# Without %, ! and |, or a leading /: some servers route or deliver on those.
_LOCAL_PART = re.compile(r"(?!/)[A-Za-z0-9#$&'*+/=?^_`{}~-]++(?:\.[A-Za-z0-9#$&'*+/=?^_`{}~-]++)*+")
_LABEL = re.compile(r"(?!-)[a-z0-9-]{1,63}(?<!-)")
_LONGEST_ADDRESS = 254


def addresses(*fields: str | Iterable[str] | None) -> set[str]:
    """The lower-cased addresses in to, cc and bcc fields. A field is a text, a list of texts, or None."""
    return {_address(entry) for text in _texts(fields) for entry in _entries(text)}


def domains(*fields: str | Iterable[str] | None) -> set[str]:
    """The domains of addresses(), in ASCII."""
    return {address.partition("@")[2] for address in addresses(*fields)}


def _texts(fields: Iterable[object]) -> Iterator[str]:
    for field in fields:
        if field is None:
            continue
        if isinstance(field, str | bytes | Mapping) or not isinstance(field, Iterable):
            field = [field]
        for text in field:
            if not isinstance(text, str):
                raise TypeError(f"A recipient field is a str or a list of str, not {type(text).__name__}.")
            yield text


def _unclear(written: str, problem: str) -> Unclear:
    shown = f"{written[:80]!r}{'...' if len(written) > 80 else ''}"
    return Unclear(f"{shown} {problem}. Write plain addresses such as ann@example.com, with commas between.")


def _entries(text: str) -> Iterator[str]:
    for char in sorted(set(text) - set("\t\r\n")):
        if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Co", "Zl", "Zp"):
            raise _unclear(text, f"holds the control or invisible character U+{ord(char):04X}")
    position = 0
    in_group = False
    while position < len(text):
        found = _ENTRY.match(text, position)
        if not found:
            raise _unclear(text[position:], "has an unbalanced quote or parenthesis")
        position = found.end()
        entry = found["entry"].strip()
        if found["end"] == ":":  # A group: "Finance: ann@a.com, bob@a.com;"
            if in_group or not re.fullmatch(r"[\w -]++", entry):
                raise _unclear(text[found.start() :], "has a colon, which some servers read as a route")
            in_group = True
            continue
        in_group = in_group and found["end"] != ";"
        if entry:
            yield entry
    if in_group:
        raise _unclear(text, "has a colon that starts a header, a link or an unfinished group")


def _address(entry: str) -> str:
    found = _NAMED.fullmatch(entry) or _BARE.fullmatch(entry)
    if not found:
        raise _unclear(entry, "is not one address, with or without a name")
    written = found["address"].strip(" ")
    address = _normal_form(written)
    for name in (found["name"], found["comment"] or ""):
        _check_name(entry, name, written)
    return address


def _check_name(entry: str, name: str, address: str) -> None:
    """A display name must not pass for another address, to a reader or to a lenient parser."""
    unquoted = re.sub(rf"{_QUOTED}|{_COMMENT}", " ", name)
    shown = unicodedata.normalize("NFKC", _ENCODED_WORD.sub(_decoded, name))
    # "Ann @ Acme" is a harmless name, but only within quotes.
    suspects = [word for word in _NAME_WORD.findall(unquoted) if "@" in word]
    suspects += [word for word in _NAME_WORD.findall(shown) if "@" in word.strip("@")]
    for word in suspects:
        if word.strip("'").lower() != address.lower():
            raise _unclear(entry, f"shows {word[:80]!r} but goes to {address!r}")


def _decoded(word: re.Match[str]) -> str:
    try:
        return str(make_header(decode_header(word[0])))
    except (HeaderParseError, LookupError, ValueError):
        raise _unclear(word[0], "is an encoded name that cannot be decoded") from None


def _normal_form(address: str) -> str:
    if address.count("@") != 1:
        raise _unclear(address, "has more than one @" if "@" in address else "is not an address")
    if len(address) > _LONGEST_ADDRESS:
        raise _unclear(address, "is longer than an address can be")
    local, _, domain = address.partition("@")
    if not _LOCAL_PART.fullmatch(local) or "=?" in local:
        raise _unclear(address, "has a part before the @ that servers reject, decode or route on")
    labels = [_ascii_label(label, address) for label in domain.split(".")]
    if len(labels) < 2 or labels[-1].isdigit() or not all(_LABEL.fullmatch(label) for label in labels):
        raise _unclear(address, "does not end in a full domain name")
    return f"{local.lower()}@{'.'.join(labels)}"


def _ascii_label(label: str, address: str) -> str:
    if label.isascii():
        return label.lower()
    # The IDNA versions disagree on what to fold (ß, full-width letters), so nothing may be folded but case.
    try:
        encoded = label.encode("idna")
        if unicodedata.is_normalized("NFKC", label) and encoded.decode("idna") == label.lower():
            return encoded.decode("ascii")
    except UnicodeError:
        pass
    raise _unclear(address, "has a domain that servers spell in ASCII in different ways")
