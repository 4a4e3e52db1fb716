"""Whether a clause is asserted, and how far it reaches."""

import re

from stopgo.report.sentences import Sentence


def words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w./-])(?:{pattern})(?![\w/-]|\.\w)", re.IGNORECASE)


_UNREAL = words(
    r"let(?:'s| me| us)|will|\w+'ll|\w+'d|would|should|could|can|may|might|must|shall"
    r"|if|whether|once|until|unless|when(?:ever)?"
    r"|sure|ensur(?:e|es|ing)|verify(?:ing)?|confirm(?:ing)?|checking|expect\w*"
    r"|assum\w+|hope\w*|need(?:s|ed)?|want\w*|going to"
    r"|to (?:check|see|get|make|keep)|mak(?:e|es|ing)|requir\w+|goal|please|todo"
    r"|says?|said|claim\w*|according|report(?:s|ed)"
    r"|mention\w*|you|they|he|she|previously|earlier|originally|initially|before"
    r"|baseline|ci(?= )|why|probably|likely|think|believe"
    r"|prints?|printed|e\.g"
)
_NEGATED = words(r"not|no|none|never|neither|nor|cannot|without|\w+n't|nothing")
_CONDITION = words(
    r"if|when(?:ever)?|once|unless|until|before|earlier|previously|regardless"
    r"|by (?!me)\w+|(?:in|on) (?:ci|main|master|github)"
    r"|for (?:you|them)|yesterday|according|without (?:my|the|this)|vacuously"
)
_PLAN = words(
    r"next|plan|to-?do|criteria|steps|goals?|will|\w+'ll|should|must|need\w*|if|once|when|before|requirements"
)
_TURN = re.compile(r";|\b(?:but|however)\b", re.IGNORECASE)
_BOUNDARY = re.compile(
    r"(?P<hard>;|,? \b(?:but|so|because|since|which|while|although|though|then)\b)|,? and |, "
    r"|(?P<aside>:(?!\S)|[(\u2014\u2013]| - )",
    re.IGNORECASE,
)
_HAS_A_VERB = words(r"i|we|it|is|are|was|were|has|have|\w+'(?:s|ve|ll|re)|will|can|ran|wrote|made|sent|let|\w{3,}ed")
_HAS_A_VALUE = re.compile(r"[\d`\"\u201c/]|\w\.\w")
_GOES_ON = re.compile(r"(?i)\s*(?:to|on|onto|into|as|from|against|including) ")
_SETTING = re.compile(r"(?i)(?:on|in|with|under|across|using|against) [^,;:]{1,60}, *")


def is_planned(sentence: Sentence) -> bool:
    return sentence.asks or bool(sentence.lead and _PLAN.search(sentence.lead.bare))


def is_asserted(bare: str, start: int, end: int) -> bool:
    before, after = _TURN.split(bare[:start])[-1], re.split(r"[,;(\u2014]| and | but ", bare[end:])[0]
    clause = re.split(r"[,:\u2014\u2013]| and | - ", before)[-1]
    return not (_UNREAL.search(before) or _NEGATED.search(clause) or _CONDITION.search(after))


def clause_start(bare: str, start: int) -> int:
    """It takes in an opening such as "On Windows,"."""
    return 0 if _SETTING.fullmatch(bare, 0, start) else start


def clause_end(bare: str, start: int, limit: int) -> int:
    """A list or an aside that gives a value belongs to the claim. Words with a verb of their own do not."""
    boundaries = list(_BOUNDARY.finditer(bare, start, limit))
    end = limit
    for boundary, following in zip(boundaries, [*boundaries[1:], None], strict=False):
        part = bare[boundary.end() : following.start() if following else limit]
        is_list = boundary[0].lower().endswith("and ") and boundary.start() > start
        opens_with_value = boundary["aside"] and _HAS_A_VALUE.search(part.strip().partition(" ")[0])
        has_verb = not opens_with_value and _HAS_A_VERB.search(re.sub(r"\d+ \w+ed\b|\bchanged\b", "", part))
        belongs = _GOES_ON.match(part) or (not has_verb and (is_list or _HAS_A_VALUE.search(part)))
        if boundary["hard"] or not belongs:
            end = boundary.start()
            break
    return start + len(re.sub(r"(?i)(?:\s|[,;:(|.!]|\band\b)+$", "", bare[start:end]))
