"""Finds the functions that a statement calls, and knows the built-in ones that only compute a value."""

from collections.abc import Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

_ALL = """
    abs avg ceil ceiling char coalesce concat concat_ws count cume_dist date dense_rank exp first_value floor format
    json_array json_object lag last_value lead length ln log log10 lower ltrim max min mod nth_value ntile nullif
    percent_rank pi pow power rank replace round row_number rtrim sign sqrt substr substring sum time trim upper
"""
_SERVERS = """
    ascii bit_and bit_or char_length character_length current_time current_timestamp extract greatest least left lpad
    md5 now octet_length position regexp_replace repeat reverse right rpad stddev stddev_pop stddev_samp var_pop
    var_samp variance version
"""
_OWN = {
    "postgres": f"""{_SERVERS}
        age array_agg array_length array_position array_remove array_to_string bool_and bool_or btrim cardinality chr
        corr current_database current_schema date_bin date_part date_trunc decode encode every gen_random_uuid
        generate_series initcap json_agg json_array_elements json_array_length json_build_array json_build_object
        json_each json_extract_path_text json_object_agg jsonb_agg jsonb_array_elements jsonb_array_elements_text
        jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text jsonb_extract_path_text
        jsonb_object_agg jsonb_object_keys jsonb_pretty jsonb_set jsonb_typeof make_date make_interval mode
        percentile_cont percentile_disc plainto_tsquery random regexp_match regexp_matches row_to_json split_part
        starts_with string_agg string_to_array strpos timezone to_char to_date to_json to_jsonb to_number to_timestamp
        to_tsquery to_tsvector translate trunc ts_rank unnest width_bucket
    """,
    "mysql": f"""{_SERVERS}
        adddate any_value convert convert_tz curdate current_date curtime database date_add date_format date_sub
        datediff day dayname dayofmonth dayofweek dayofyear field find_in_set from_unixtime group_concat hex hour if
        ifnull instr isnull json_arrayagg json_contains json_extract json_length json_objectagg json_set json_unquote
        last_day last_insert_id locate minute month monthname quarter rand regexp_like second sha2 str_to_date subdate
        substring_index timediff timestamp timestampadd timestampdiff truncate unix_timestamp utc_timestamp uuid week
        weekday year yearweek
    """,
    "sqlite": """
        changes datetime glob group_concat hex ifnull iif instr json json_array_length json_each json_extract
        json_group_array json_group_object json_set json_type julianday last_insert_rowid printf quote random
        sqlite_version strftime string_agg total typeof unicode unixepoch
    """,
}
PURE = {dialect: frozenset(f"{_ALL} {names}".split()) for dialect, names in _OWN.items()}
"""The functions that read no table or file, and change nothing."""

# Words that a bracket may follow although they call nothing.
_RESERVED = """
    all and any array as between case cast check default distinct else except exists from group having in intersect
    into lateral limit not on or returning row select then union unique using values when where
"""
# The same, but a function may have the name. They are syntax only after one of the given words or signs.
_SYNTAX_AFTER = {
    "by": "group order partition",
    "conflict": "on",
    "cube": "by ,",
    "filter": ")",
    "insert": "then",
    "key": "primary foreign unique",
    "materialized": "as not",
    "over": ")",
    "rollup": "by ,",
    "sets": "grouping",
}
_AFTER_A_VALUE = ("join", "like", "ilike", "offset", "set")
_ENDS_A_VALUE = (TokenType.VAR, TokenType.IDENTIFIER, TokenType.R_PAREN, TokenType.STRING, TokenType.NUMBER)
_BEFORE_JOIN = ("inner", "left", "right", "full", "outer", "cross")


def functions_in(tree: exp.Expr, tokens: Sequence[Token]) -> set[str]:
    """The names as written, with any schema. They come from the tokens, since sqlglot renames those that it knows."""
    # A table, an alias or an index is also followed by a bracket, when its columns are listed.
    not_called = {
        name.meta.get("start")
        for name in tree.find_all(exp.Identifier)
        if isinstance(name.parent, exp.Table | exp.TableAlias | exp.Index)
    }
    types = {TokenType[each.this.name] for each in tree.find_all(exp.DataType) if _is_plain_type(each)}
    found = set()
    for place, token in enumerate(tokens[:-1]):
        if tokens[place + 1].token_type is not TokenType.L_PAREN or token.start in not_called:
            continue
        before = tokens[max(place - 1, 0)]
        if before.token_type is TokenType.DOT:
            found.add(f"{_spelling(tokens[place - 2])}.{_spelling(token)}".removeprefix("pg_catalog."))
        elif token.token_type is TokenType.IDENTIFIER:
            found.add(token.text)
        elif not _is_syntax(token, before) and not (token.token_type in types and _starts_a_type(before)):
            found.add(token.text.lower())
    return found


def _is_plain_type(node: exp.DataType) -> bool:
    return getattr(node.this, "name", "") in TokenType.__members__


def _starts_a_type(before: Token) -> bool:
    return before.token_type in (TokenType.DCOLON, TokenType.ALIAS, TokenType.VAR, TokenType.IDENTIFIER)


def _spelling(token: Token) -> str:
    return token.text if token.token_type is TokenType.IDENTIFIER else token.text.lower()


def _is_syntax(token: Token, before: Token) -> bool:
    word, previous = token.text.lower(), before.text.lower()
    # sqlglot makes one token of a phrase such as ORDER BY.
    if not any(character.isalnum() or character == "_" or not character.isascii() for character in word) or " " in word:
        return True
    if word in _AFTER_A_VALUE:
        return before.token_type in _ENDS_A_VALUE or (word == "join" and previous in _BEFORE_JOIN)
    return word in _RESERVED.split() or previous in _SYNTAX_AFTER.get(word, "").split()
