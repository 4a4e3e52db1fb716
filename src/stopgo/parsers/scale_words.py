"""The words that scale a number, and the words that are known not to. All are in lower case, with no accents."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


POWERS = {
    "hundred": 2, "k": 3, "thousand": 3, "grand": 3, "lakh": 5, "m": 6, "mm": 6, "mn": 6, "mln": 6,
    "mio": 6, "million": 6, "crore": 7, "b": 9, "bn": 9, "mrd": 9, "billion": 9, "tn": 12, "trillion": 12,
}  # fmt: skip
"""The scale words that have only one meaning, each with its power of ten. Only these are applied to a number."""

# Most of Europe's languages, and many others, borrow these few words.
COGNATES = re.compile(
    r"(?:[mbpv]h?|th?i?r|quadr|z)[iy]+l+(?:[ijyh]+(?:[ou]+(?:[hneiv]\w*)?|a+(?:[dnoru]\w*)?|wn|\u0254n|ers?)|j"
    r"|(?<=ll)(?:on|ar|ean)\w{0,3})|(?:m|b|tr)i(?:on|oin)|m[iy]l+(?:er|es|tean)(?<!miller)|migg?h?ia\w*"
    r"|(?:mil|bil|tril|mill|milli|trill|thou|thous|lakh|lakk|lac|crore|cror|karod|hundred|thousand)s?"
    r"|\w*(?:tausend|duizend|duisend|tusen|tusund|d[ao]usend|tusind|hundert|honderd|hundra|illion|iljoen|iljon|iljard|illiard)\w{0,3}"
    r"|(?:tysi[ae]c|tisic|tisoc|tisuc|hiljad|tuhh?a+t|tuhan|tukst|usund|tysac|duhat|migliai|milhar)\w*"
    r"|(?:тыс|тис|хил|млн|млрд|трлн|мил+[иь]|міль|χιλ|εκατ|δισ|τρισ|[十百千万萬亿億兆천만억조])\w*"
)
SCALES = _words("""
    mille mila mii mie miles milers mio mln mld mlrd mrd mds mdd mdp tsd tys bln bn mn trn tln
    juta ribu ratus milyar miliar trieu nghin ngan ezer elfu laki libo hazar hazaar kharab koti
    alaf melyun melyar mhile mije mijera hilj tuzen tuusig ming hezar dubu rebu yuta
    inkulungwane isigidi egberun puku kuma
    crs mdr mlr lpa දහස මිලියන බිලියන
    dozen dozens dutzend gazillion megabucks
    ألف الف آلاف مليون ملايين مليار هزار میلیون میلیارد لاکھ کروڑ אלף מיליון מיליארד हज़ार हजार लाख करोड़ अरब
""")
OTHERWISE_WORDS = _words("arab mile bill large stacks racks bands score cento cent cien centos lucas palos")
"""Words that are a scale in some language or slang, and an ordinary word in another."""
FRACTIONS = _words("""
    half halves quarter quarters third thirds fifth fifths tenth tenths
    halb halbe einhalb viertel demi demie quart medio media cuarto mezzo mezza meio meia halv halvt kwart pol
""")
CONJUNCTIONS = _words("and plus und et y e en och og i")
NUMBERS = {
    word: value
    for words, values in (
        ("zero one two three four five six seven eight nine", range(10)),
        ("ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen", range(10, 20)),
        ("twenty thirty forty fifty sixty seventy eighty ninety", range(20, 100, 10)),
    )
    for word, value in zip(words.split(), values, strict=True)
}
LINKS = CONJUNCTIONS | FRACTIONS | _words("a an or to in of de di na odd some point ein eine un una") | set(NUMBERS)
"""These can stand between a number and its scale."""
ORDINARY = _words("""
    about above across after again against ago all already also am among any apiece are as at away back be because
    been before below between both but by can could did do does down due during each either even ever every except
    extra few for from had has have he her here hers him his how if instead into is it its just last least left less
    like max may me min more most must my need needs net new next no nor not now off ok okay old on once only onto our
    out over own past per please pls rather same see shall she should since so still such than thank thanks that the
    their them then there these they this those though through till today tomorrow too total twice under unless until
    up upon us versus via vs was we were what when where which while who why will with within without worth would yes
    yesterday yet you your

    account add advance air allowance amount app bag bags balance bank bar bet bid bond bonus book box budget bus buy
    cab cap car card cash cashback charge charges check cheque claim copay cost costs coupon credit credits cup cut
    day days deal debit debt deposit dinner discount draft dues ea expense fare fee fees fine fix flat flight food
    fuel fund gap gas get gift goes got grant gym hat hit hold hotel hour hr income interest invoice item job key kit
    late lease levy limit loan loss lot lunch map meal mo month mug night offer order owed paid pay payout pen plan pot
    pp premium price prize profit purchase put raise rate rebate receipt refund refunds rent revenue run salary sale
    sales seat sent set share spent stipend sum surcharge tab tax taxi tea ticket tie tip tips toll top toy train
    transfer travel trip unit use value van voucher wage war way week win wire wk year yr
    act ad age aid arm art bed big bit boy cat cow dog dry ear egg end eye fan far fit fly fun gross gum gun ham hot
    ice ink jam jar jet kid lab law leg let lid log low mat mix nut oak oil pad pet pie pin pop pub raw red rug run sea
    shy ski sky spa sub sun tag tan tee ten tub tv two wax web wet wig zip zoo bills
    jan feb mar apr jun jul aug sep oct nov dec mon tue wed thu fri sat sun
    ach ap ar atm btw cc cod co eft fx gl gst hst id inc iva llc ltd mwst po pst qty re ref tbd ttc tva ust vat ht

    ab als an auf aus bei bis das dem den der des die fur im ist mit pro vom von vor war zu zum zur
    au aux du est la le les par pas sur al con del el es las los por que sin da dal il em na ao com dos
    aan het met op te voor av til att pa za od dla
""")
ENGLISH_ENDING = re.compile(r"[a-z]{3,}(?:ed|ing|ly|tion|sion|ment|ance|ence|able|ible|ity|ive|ship|age|ure)s?")
