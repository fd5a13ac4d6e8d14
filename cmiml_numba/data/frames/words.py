"""Cells that mean more than their text: words for true, false or nothing, and a spreadsheet's formulas."""

import re
import unicodedata

from cmiml_numba.data.names import folded_name

# As pandas, R, databases and people write an empty cell. "Nat" may be a person.
NO_VALUE = re.compile(r"n[/.]?a\.?|nan|none|null|<na>|(?-i:NaT|\\N)|[-\u2013\u2014.]+", re.IGNORECASE)
NOT_SURE = re.compile(r"\?+|unknown|uncertain|unsure|maybe|equivocal|indeterminate", re.IGNORECASE)
# As clinical tables say that nobody has looked. TCGA puts brackets around them, and the GDC writes '--.
NOT_KNOWN = re.compile(
    r"\[?not[ _](available|evaluated|applicable|reported|done|assessed|tested|performed|known)\]?"
    r"|\[(unknown|discrepancy|pending)\]|'--|pending|tbd|[nk]\. ?[a-z]\.|n/[a-z]",
    re.IGNORECASE,
)
TAG_NAME = re.compile(r"(tag|label|keyword|class|classe|category|categorie)s?[ _]?\d*", re.IGNORECASE)
SPREADSHEET_ERROR = re.compile(
    r"#(N/[ADB]|NV|GETTING_DATA|###+|¿?(NAME|NOM|NOME|NOMBRE|NAAM)\?|¡?(REF|VALUE|NUM|NULL|DIV/0|SPILL|CALC"
    r"|FIELD|BLOCKED|BUSY|CONNECT|UNKNOWN|PYTHON|ERROR|WERT|BEZUG|ZAHL|ÜBERLAUF|VALEUR|VALOR|VALORE|WAARDE)!)"
    r"|Err:5\d\d"
)
# True and false in databases and in other languages. They count only in a column that holds nothing else.
TRUTH_PAIRS = [
    tuple(pair.split("/"))
    for pair in (
        *("t/f", "wahr/falsch", "vrai/faux", "verdadero/falso", "verdadeiro/falso", "vero/falso"),
        *("waar/onwaar", "sant/falskt", "prawda/fałsz", "истина/ложь", "ja/nein", "oui/non", "sí/no"),
    )
]
# A name that looks guarded already is guarded again, so that no two names are written alike.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def says_unknown(word: str) -> bool:
    """Whether a word that stands where a tag's name could says "not known". "None" and "-" may be answers."""
    is_unknown = NO_VALUE.fullmatch(word) or NOT_SURE.fullmatch(word) or NOT_KNOWN.fullmatch(word)
    return bool(is_unknown) and not says_none(word)


def says_none(word: str) -> bool:
    return word.lower() in ("none", "-", "\u2013", "\u2014")


def tag_key(name: str) -> str:
    """What a tag's spellings in a table have in common: also with a full stop, or in full-width letters."""
    narrow = re.sub("[\uff01-\uffef]+", lambda run: unicodedata.normalize("NFKC", run[0]), name)
    return re.sub(r"(?<=[^\W\d])[.。]$", "", folded_name(narrow))


def symbol_of(cell: str) -> str:
    """Which of "check", "cross", "box" and "dot" a cell of one symbol is; or else nothing."""
    sign = cell.strip().rstrip("\ufe0f")
    if len(sign) != 1 or not (sign in "√×•" or unicodedata.category(sign) == "So"):
        return ""
    name = unicodedata.name(sign, "")
    if "CHECK" in name or sign == "√":
        return "check"
    return "cross" if re.search(r"\bX\b|CROSS|MULTIPLICATION", name) else "box" if sign in "☐□" else "dot"


def guarded(text: str) -> str:
    """The text, with a leading ``'`` if a spreadsheet would run it."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    """The text that :func:`guarded` made this cell of."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def readings(cell: str) -> tuple[str, ...]:
    """The ids that a cell of any table may mean: itself, and then the one that it may guard."""
    return (cell, unguarded(cell)) if cell.startswith("'") else (cell,)


def padded(text: str) -> str:
    """The guard for a table that stays the user's own: any program drops a leading space."""
    return f" {text}" if text.lstrip(" ").startswith(("=", "+", "-", "@")) else text


def unpadded(cell: str) -> str:
    """The text that :func:`padded` made this cell of."""
    return cell.removeprefix(" ") if padded(cell) != cell else cell
