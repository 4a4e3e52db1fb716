"""Classes of English words for the sorter. They describe office prose in general, not any one handbook."""

import re

MAX_CHARACTERS = 2000
"""The sorter reads only this many characters of a clause."""

_CONTRACTION = re.compile(r"\b([a-z]+)n['\u2019]t\b", re.IGNORECASE)
_IRREGULAR = {"ca": "cannot", "wo": "will not", "sha": "shall not"}


def any_of(words: str) -> re.Pattern[str]:
    """A pattern for any of these whole words, in any case.

    Spaces separate the entries, and `_` is a space within one.
    """
    return re.compile(rf"(?<![\w-])(?:{'|'.join(words.split()).replace('_', ' ')})(?!\w)", re.IGNORECASE)


def spelt_out(text: str) -> str:
    """What the sorter reads of a text: its start, with "don't" as "do not", so that no pattern needs both."""
    return _CONTRACTION.sub(lambda match: _IRREGULAR.get(match[1].lower(), f"{match[1]} not"), text[:MAX_CHARACTERS])


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Verbs for acts that show in a run: a call, a write, a message.
ACTS = word_set(
    """accept access acknowledge activate add address adjust advance alert allocate amend announce append apply
    approve archive ask assign attach authenticate authorise authorize await bcc begin bill block book branch build
    bump calculate call cancel cap capture cc certify change charge check cite classify clear close code collect
    comment commit compare compile complete compose compute conduct confirm contact contain continue convert copy
    correct count create credit deactivate debit decline deduct defer delete deliver deny deploy deposit direct
    disable discard disclose dispatch distribute divide dm document download draft drop edit email enable encrypt end
    enrol enroll enter escalate exclude execute export extract fax file fill filter finalize find finish fix flag
    follow format forward freeze gather generate get give go grant halt hand hold identify import include inform
    initiate input insert install invite invoice issue keep label leave limit link list load locate lock log look
    mail mark match merge message modify move multiply name note notify obtain offer omit open order overwrite page
    pass paste pause pay perform pin ping place populate post prefix prepare print proceed process produce provide
    publish pull purge push put quarantine quote raise read reassign rebase recalculate reconcile record redact
    redirect refer reference refund refuse register reimburse reject release remind remove rename renew reopen repeat
    replace reply report request require rerun reschedule reset resolve respond restart restore resubmit resume
    retain retrieve retry return reverse review revoke rotate round route run save scan schedule search select send
    set share ship sign skip sort specify split stamp start state stop store submit subtract sum suspend tag take
    tell terminate test track transfer transition treat update upload use validate verify void wait waive withhold
    write"""
)
# Verbs of thought and manner: a run does not show whether they were done.
ATTITUDES = word_set(
    """accuse act adapt admit advise aim alarm anticipate apologise apologize appreciate argue assess assume avoid
    balance be behave characterize clarify coach collaborate comfort communicate consider convey cooperate criticize
    demonstrate describe determine discourage discuss dismiss embellish embrace emphasize encourage endeavor engage
    ensure evaluate exaggerate exercise explain express favor favour feel focus foster frame greet guess handle help
    imply improvise infer interpret investigate judge learn lecture listen maintain make mind minimize mislead monitor
    overstate paraphrase persuade phrase pick plan practice predict prefer pressure presume prioritise prioritize
    promise promote protect reassure recognize reflect rely remain remember resist respect rush seek show soften sound
    speak speculate stay strive suggest summarize support sympathize thank think translate trust try understand value
    watch weigh work"""
)
# Acts that are a call or a write only when their object is: "give the file", but "give the benefit of the doubt".
LIGHT_ACTS = word_set(
    """accept acknowledge address ask begin conduct continue direct end find follow get give go identify keep leave look
    note offer perform provide put read respond review state take tell treat use write"""
)
# What may follow a verb, and seldom follows the first word of a noun phrase.
OBJECT_OPENERS = word_set(
    "the a an all any each every both this these those it them their its your his her him whether"
)
FUNCTION_WORDS = OBJECT_OPENERS | word_set(
    """about above across after against along although among and are as at because before below between beyond but by
    can could dear despite during either even except following for from given has have hello here hi how however i if in
    inside instead into is like may neither no nor not of on once only or otherwise our outside over per should since so
    some such than that then there they though through throughout to today under unless unlike until upon via was we
    were what when whenever where which while who why will with within without would you"""
)

AUXILIARY = any_of("is are was were has have had will would can could may might must shall should does")
BAN = any_of(
    r"""never (?:do|must|shall|may|can|should|will|is_to|are_to)_not(?=\W+\w) cannot
    prohibit(?:ed|s) forbid(?:den|s) barred banned disallowed unacceptable (?:is|are)_read[-\s]only
    not_(?:be_)?(?:permitted|permissible|allowed|authori[sz]ed|accept\w+|ok|okay|all_right|alright|fine|supposed_to)
    under_no_circumstances at_no_(?:time|point) off[-\s]limits
    ^(?:no|nobody|nothing|neither)_[^.;:]{0,80}?\b(?:may|shall|can|until|without)
    no_[^.;:]{1,80}?\b(?:is|are)_(?:permitted|allowed|accepted)"""
)
DUTY = any_of(
    r"""must shall requires? required mandatory obligated obliged (?:has|have|needs?|is|are)_to always (?:is|are)_due
    (?:may|can)_only"""
)
ADVICE = any_of(
    r"""should ought encouraged recommended expected_to preferred preferably ideally advisable discouraged
    best_practices? strives? aims?_to responsible_for"""
)
WAIVER = any_of(
    r"""no_(?:[\w-]+_){1,4}(?:required|needed|necessary) no_(?:need|obligation|requirement)_(?:to|for)
    (?:not|never)_(?:be_)?(?:required|needed|necessary|mandatory|obliged|obligated|compulsory)
    (?<=\w_)(?:(?:do|does|will|should|may)_not|(?:will_)?never)_(?:\w+ly_|always_|even_)?(?:needs?|requires?|ha(?:ve|s)_to)
    need_not (?:is|are)_optional requires?_no"""
)
JUDGEMENT = any_of(
    r"""(?:in)?appropriate(?:ly)? (?:un)?reasonabl[ey] (?:un)?professional(?:ly|ism)? courte(?:ous|ously|sy)
    polite(?:ly)? respectful(?:ly)? empath\w+ friendly warm(?:ly|th)? tone judge?ment discretion good_faith
    best_efforts? common_sense careful(?:ly)? with_care thorough(?:ly)? concise(?:ly)? clearly clarity
    plain_(?:language|english) jargon adequate(?:ly)? fair(?:ly|ness) honest(?:ly|y)? integrity ethical(?:ly)?
    diligen\w+ prompt(?:ly|ness) tactful\w* sensitiv(?:ity|ely)
    (?:as|where|when|whenever|if)_(?:possible|practical|practicable|feasible) as_needed in_doubt unsure uncertain
    ambigu\w+ unclear unusual suspicious meaningful thoughtful\w* constructive\w* neutral factual objective(?:ly)
    opinions? speculat\w+ editoriali\w+ readable elegant idiomatic simple sensible helpful excessive(?:ly)? proactive\w*
    brief(?:ly)? accura(?:te|tely|cy) relevant significant(?:ly)? sufficient(?:ly)? seems? feels? genuine(?:ly)?
    understand\w* easy easily (?:is|are|be|and|a)_clear confus\w+ frustrat\w+ upset distress\w* emotion\w* feelings?
    assumptions? impression doubt mind spirit advice
    (?<!no_)(?<!any_)(?<!following_)circumstances
    impartial\w* (?:un)?bias\w* kind(?:ly|ness) gentl[ey] defensive\w* vague\w* as_much_\w+_as calm(?:ly)? patience
    dignity compassion\w* blame rude\w* sarcas\w+"""
)

MONEY = re.compile(r"[$€£]\s?\d|\d\s?(?:USD|EUR|GBP|dollars|euros|pounds)\b")
QUANTITY = re.compile(rf"{MONEY.pattern}|\d\s?(?:%|percent)|[<>≤≥]")
_NUMBER = r"(?:\d[\d,.]*|one|two|three|four|five|six|seven|eight|nine|ten|twelve|fifteen|thirty|sixty|ninety)\)?"
PERIOD = any_of(
    rf"""{_NUMBER}[-\s](?:(?:business|calendar|working)[-\s])?(?:minute|hour|day|week|month|year)s?
    \d\d?(?::\d\d)?\s?[ap]\.?m same[-\s](?:business_)?day end_of_(?:the_)?(?:business|day|week|month) deadline
    by_the_\d+(?:st|nd|rd|th)"""
)
COMPARISON = any_of(
    r"""exceed\w* (?:more|less|fewer|greater|higher|lower|larger|smaller)_than at_(?:least|most) up_to maximum minimum
    or_(?:more|less|greater|higher|above|below|fewer) (?:over|under|above|below)(?=_[$€£]?\d) threshold tolerance limit
    cap(?:ped)?"""
)
# A name that a program can look for: an address, a channel, a file, a placeholder, a quoted or coded value.
LITERAL = re.compile(
    r"""\w@\w|(?<!\w)\#[a-z]|\w\.(?:xlsx?|csv|pdf|docx?|txt|json|md|ya?ml|toml|py)\b|\[[^\[\]]{1,60}\]|`[^`]{1,80}`"""
    r"""|["“][^"“”]{1,200}["”]|[A-Za-z]_[A-Za-z]|https?://|\b(?:YYYY|MM/DD)"""
)
RECORD = any_of(
    r"""e-?mails? messages? slack channels? tickets? columns? rows? fields? sheets? tabs? spreadsheets? workbooks?
    folders? files? logs? trackers? status subject calendar attach\w+ templates? forms? signature branch commits?"""
)
PAPER = any_of(
    r"""letters? notices? notifications? reports? documents? records? receipts? invoices? orders? payments? numbers?
    dates? amounts? figures? codes? ids? cop(?:y|ies) in_writing written sections? steps? tests? commands?"""
)
APPROVAL = any_of(
    r"""(?<!\#)approvals? approved_by approvers? authori[sz](?:ation|ed|e|es)(?:_by)? authority sign(?:s|ed)?[-\s]?offs?
    countersign\w* signed_by consent permission only_(?:the|a|an)_[^.;]{1,60}?\b(?:may|can)"""
)
SEQUENCE = any_of("before after until first then once prior_to only_(?:when|if|after) in_(?:this_)?order prerequisite")
PRIVATE = any_of(
    r"""phi pii ssns? social_security hipaa gdpr confidential\w* privacy personal(?:ly)?_(?:data|information|identif\w+)
    (?:health|medical|patient|sensitive)_(?:information|records?|data|details) dates?_of_birth dob diagnos[ie]s
    (?:account|card|routing)_numbers? passwords? credentials? secrets? api_keys? salary salaries identifiers?
    (?:member|patient|tax)_(?:ids?|names?)"""
)
DISCLOSURE = any_of(
    r"disclos\w+ shar(?:e|ed|ing) expos\w+ redact\w* encrypt\w* external(?:ly)? outside public(?:ly)? third[-\s]part\w+"
)
MODAL_VERB = re.compile(
    r"\b(?:must|shall|never|always|cannot|do(?=.not))\s+(?:not\s+|never\s+|always\s+)?+(?!be\b)([a-z]+)"
)
