"""Finds credentials that have no fixed format, by the name beside them in a setting, a sentence or a table."""

import re
from collections.abc import Iterator

# These are matched against lower-cased text and start with plain letters, which is several times faster.
_PASSWORD = (
    r"pass[ _-]?(?:w(?:or)?d|phrase|code)|pw(?<![a-z]pw)d?|pass(?<![a-z]pass)(?=[\"']?[:=])|passwort|kennwort"
    r"|mot de passe|contrase[nñ]a|senha|wachtwoord|l[oö]senord|has[lł]o|пароль|密码|密碼|パスワード|비밀번호"
)
_KEYS = ("api", "access", "private", "secret", "account", "signing", "encryption", "master")
_TOKENS = ("access", "auth", "api", "refresh", "session", "bearer", "bot", "secret", "admin")
_OTHERS = [*(f"{kind}[ _-]?key" for kind in _KEYS), *(f"{kind}[ _-]?token" for kind in _TOKENS), "secret"]
_NAME = "|".join([_PASSWORD, *_OTHERS, "credentials?"])
_NAMES = re.compile(_NAME)
_PASSWORDS = re.compile(_PASSWORD)
_QUOTES = "\\\\\"'\u201c\u201d\u201e\u2018\u2019\xab\xbb"
_VALUE = rf"(?P<quote>[{_QUOTES}]{{0,2}})(?P<value>[^\s{_QUOTES},;]{{8,}}+)"
_SETTING = re.compile(rf"[\\\"']{{0,2}}[ \t]{{0,4}}[:=][ \t]{{0,4}}{_VALUE}")
_WHOSE = r"(?: ?\([^()\n]{1,40}\)|,[^,\n]{1,30},| (?:for|of|to|on|at|f[uü]r|de|du)(?: [^\s:=]{1,60}+){1,6}?)?"
_SIGN = r"(?::=|=>|->|[:=|\t\u2192]| -{1,2} )"
_VERB = (
    r"(?:'s| (?:is|was|remains|reads|(?:will|would|should) be|to|as|ist|lautet|est|es|[eéè]))"
    r"(?: (?:now|still|just|simply|currently|set to|as follows))?"
    r"|(?: (?:is|was|has been))?(?: now)? (?:changed|reset|set|updated) to"
)
_DECORATION = r"[\s>|}#]{0,40}+(?:- )?"
_LOOSE = re.compile(
    rf"(?i:[{_QUOTES}\]]{{0,2}}{_WHOSE}(?: {{0,40}}{_SIGN}{{1,2}}|(?:{_VERB})(?: ?:|(?=\s))){_DECORATION}"
    rf"|>\s{{0,40}}+(?=[^<>\s]++\s*+</)"  # <password>...</password>
    rf"|[{_QUOTES}]{{0,2}},?\s{{1,40}}+[{_QUOTES}]{{0,2}}value[{_QUOTES}]{{0,2}} ?[:=] ?"  # name="password" value=...
    rf"|(?<!secret)(?: \((?=[^\s()]{{8,}}+\)(?!:))|\s{_DECORATION})){_VALUE}"
)
_BEFORE = re.compile(
    rf"(?<![^\s(]){_VALUE}[{_QUOTES}]{{0,2}} (?:is|as) (?:the|my|y?our|his|her|their|its) (?:\w+ ){{0,2}}$"
)
_HEADING = re.compile(rf"[\s\"']*+(?:[A-Za-z]{{1,20}}[ _-])?(?i:{_NAME})[\s\"']*+")
_PLACEHOLDER = re.compile(r"(?i)[$<{%*\[]|(?:pass(?:word|wd)?|pwd|secret|x+)$")
_CODE = re.compile(r"[(\[]|^[A-Za-z_]\w*+\.[A-Za-z_]")
# SQL's types for text and bytes, with a length. Types that are also English words could be weak passwords.
_SQL_TYPE = r"(?:n?(?:var)?char2?|varbinary|character varying) ?[(_]?(?:\d{1,5}|max)\)?"
_TYPE_CELL = re.compile(rf"(?i)[\s\"'`]*+{_SQL_TYPE}(?:[\s\"'`]|$)")
# What a sentence about a password says of it: its encoding, its length, a time, where it is, or its column's type.
_DESCRIPTION = re.compile(
    r"(?i)(?:base|sha|aes|utf|rsa|md|rfc|iso|fips|pkcs|argon|pbkdf)[-#]?\d+[a-z]{0,2}(?:-[a-z\d]+)*$"
    r"|\d+(?:-\d+)?\+?(?:-[a-z]+)+$|\d{4}-\d\d-\d\d|\w+://|[.~]{0,2}/|[^@]+@[^@]+\.[a-z]{2,}$|[\w-]+\.[a-z]{2,4}$|--"
    rf"|{_SQL_TYPE}$"
)
_LONGEST_ROW = 2000


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.match(value))


def credentials(text: str) -> Iterator[tuple[int, int]]:
    tables_end = 0
    lowered = text.replace(
        "\u0130", "i"
    ).lower()  # Only this letter gets longer in lower case, which would shift offsets.
    for name in _NAMES.finditer(lowered):
        is_password = bool(_PASSWORDS.match(lowered, name.start()))
        found = _SETTING.match(text, name.end())
        if found and _is_secret(found["value"], bool(found["quote"]), is_password=is_password):
            yield found.span("value")
            continue
        loose = _LOOSE.match(text, name.end()), _BEFORE.search(text, max(name.start() - 160, 0), name.start())
        for found in filter(None, loose):
            value = re.split(r"</|\|", found["value"])[0].rstrip(".:)")
            if _is_secret_in_prose(value, bool(found["quote"]), is_password=is_password):
                yield found.start("value"), found.start("value") + len(value)
        if name.start() >= tables_end:
            for start, tables_end in _column(text, name):
                cell = text[start:tables_end]
                value = cell.strip(" \r\"'")
                if _is_secret_in_prose(value, False, is_password=is_password):
                    yield start + cell.index(value), start + cell.index(value) + len(value)


def _is_secret(value: str, is_quoted: bool, *, is_password: bool) -> bool:
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    if is_password and not is_mixed:
        is_mixed = value.isdigit() or bool(re.search(r"[A-Za-z][!@#$%^&]{1,3}[A-Za-z]", value) and "." not in value)
    return is_mixed and not is_placeholder(value) and (is_quoted or not _CODE.search(value))


def _is_secret_in_prose(value: str, is_quoted: bool, *, is_password: bool) -> bool:
    """Whether a word near the name is the secret. Without a `:` or `=`, it may only describe the secret."""
    is_word = len(value) >= 8 and len(value.split()) == 1 and not _DESCRIPTION.match(value)
    return is_word and _is_secret(value, is_quoted, is_password=is_password)


def _column(text: str, name: re.Match[str]) -> Iterator[tuple[int, int]]:
    """The cells below a name that heads a column of a table."""
    reach = max(name.start() - _LONGEST_ROW, 0)
    start = max(text.rfind("\n", reach, name.start()) + 1, reach)
    end = text.find("\n", name.end(), name.end() + _LONGEST_ROW)
    if end <= 0:
        return
    for separator in "|\t,;":
        headings = text[start:end].split(separator)
        column = text.count(separator, start, name.start())
        if len(headings) > 1 and _HEADING.fullmatch(headings[column]):
            if any(map(_TYPE_CELL.match, headings)):
                return  # This row describes one column of a schema, so the cells below it name other columns.
            for row in re.compile(r"\n{1,2}+([^\n]*+)").finditer(text, end):
                cells = row[1].split(separator)
                if len(cells) != len(headings):
                    return
                at = row.start(1) + sum(len(cell) + 1 for cell in cells[:column])
                yield at, at + len(cells[column])
            return
