"""How people write numbers, dates, units and gaps. Both `re` and Polars read these patterns."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

# Missing in any column. Case counts, as Na is an element and Nan a name.
BLANKS = frozenset(
    {"", "?", ".", "..", "...", "-", "--", "---", "–", "—", "\\N", "<NA>", "NaT"}
    | {"NA", "na", "N/A", "n/a", "N/a", "n.a.", "N.A.", "NaN", "nan", "NAN", "null", "NULL", "Null"}
    | {"#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
    | {"#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#ERROR!"}
    | {"#GETTING_DATA", "#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#¡VALOR!", "#¡DIV/0!"}
)
# Missing among numbers, dates and booleans, in any case; among words they are words.
GAPS = frozenset(mark.lower() for mark in BLANKS) | {"none", "missing", "nil", "-nan", "$-", "$ -"}
GAPS |= {":", "n.d.", "n/d"} | {sign * count for sign in "*#" for count in range(2, 21)} | {"*"}

# Ł is the byte of £ in a Central European encoding, which a short file cannot rule out.
CURRENCY = r"(?:US|R|A|C|NZ|HK)?\$|[€£Ł¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|PLN|SEK|zł|kr\.?"
# Units that may touch their number. Single capitals are left out: 3A and 12C are labels.
UNIT = r"%|‰|°[CF]?|[kcmμn]?m[23]?|[kmμ]?g|[mμ]?[lL]|[mμ]?s|min|h|lbs?|oz|ft|[kM]?(?:Hz|Pa|Wh)|kW"
# Powers of ten that may touch their number, as in 322.17K.
SCALES = {"k": 3, "K": 3, "M": 6, "mn": 6, "B": 9, "bn": 9, "T": 12}
# 1. White is a label, though 1. is a number and White could be its unit.
NUMBERED_LABEL = r"^[0-9]+\. [^0-9]"
# The boxes ticked in a survey, such as 1,3.
CHOICES = r"^(?:[1-9]|1[0-9])(?:, ?(?:[1-9]|1[0-9]))+$"

_PLAIN = r"[0-9]+(?:{mark}[0-9]*)?|{mark}[0-9]+"
# The second form of grouping is the Indian one: 12,34,567.
_GROUPED = r"[1-9][0-9]{{0,2}}(?:(?:{gap}[0-9]{{3}})+|(?:{gap}[0-9]{{2}})+,[0-9]{{3}})"
_DIGITS = _PLAIN + "|" + _GROUPED + "(?:{mark}[0-9]*)?"
POINT_DIGITS = _DIGITS.format(mark=r"\.", gap="[, '’]")
COMMA_DIGITS = _PLAIN.format(mark=",") + r"|[1-9][0-9]{0,2}(?:[. '’][0-9]{3})+(?:,[0-9]+)?"
NUMBER = (
    rf"^(?P<sign>[-+]?) ?(?P<prefix>{CURRENCY})? ?(?P<open>\(?)(?P<inner>{CURRENCY})? ?"
    rf"(?P<minus>-?)(?P<digits>{POINT_DIGITS}|{COMMA_DIGITS})(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?P<suffix> ?(?:{CURRENCY}|{UNIT})| [A-Za-zμΩ°][A-Za-z/.]{{0,11}}[23]?"
    rf"|(?:{'|'.join(SCALES)})(?: ?(?:{CURRENCY}))?)?"
    r"(?P<close>[-)]?)[*#]?$"
)

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
# For lower-case text: two or three parts in any order, then perhaps a time and a zone.
DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?P<gap>[-/ ]|\. ?)"
    rf"(?P<b>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?:(?:[-/ ]|[.,] ?)(?P<c>[0-9]{{1,4}}))?"
    r"(?:(?:t|,? )(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?(?: ?(?P<half>[ap]m))?"
    r"(?: ?(?:(?P<utc>z|utc|gmt)|"
    r"(?:utc|gmt)?(?P<zone>[-+][0-9]{2}):?(?P<zone_minute>[0-9]{2})?))?)?$"
)

_UNIT_WORDS = (
    "deg ?[cfk]?|degrees?|sec|seconds?|minutes?|hours?|hrs?|days?|d|weeks?|months?|years?|yrs?"
    "|[kmμ]?[nvawj]|k|c|f|in|t|mi|mph|rpm|psi|[mk]?bar|[hg]pa|pp[mb]|[mμ]?mol|[mk]?cal|mmhg|db"
    "|dl|ha|sq ?ft|dollars?|euros?|percent|pct|count|units?|a\\.?u\\.?|ohms?|ω|met(?:er|re)s?"
)
_UNIT_CELL = rf"[(\[].*[)\]]|(?:(?:{CURRENCY}|{UNIT}|{_UNIT_WORDS})(?:\^?-?[123])?(?:[/*· ]|$))+"
_UNIT_NAMES = {"percent": "%", "pct": "%", "eur": "€", "usd": "$", "us$": "$", "gbp": "£", "ł": "£"}

Look = Literal["empty", "gap", "value", "word"]


def tidy(cell: str) -> str:
    """One cell in the form that the patterns expect."""
    return " ".join(unicodedata.normalize("NFKC", cell).replace("−", "-").split())


@lru_cache(maxsize=4096)
def look(cell: str) -> Look:
    """What one cell seems to be, for finding a table's layout. A value is a number or a date."""
    if cell.isascii() and cell.removeprefix("-").replace(".", "", 1).isdigit():
        return "value"
    text = tidy(cell)
    if not text:
        return "empty"
    if text.lower() in GAPS and text != "*":
        return "gap"
    if not any(map(str.isdigit, text)) or re.match(NUMBERED_LABEL + r"|[0-9]+[KMBT]$", text):
        return "word"
    spaced_digits = text.replace(" ", "").isdigit()
    is_value = re.match(NUMBER, text) or (not spaced_digits and re.match(DATE, text.lower()))
    return "value" if is_value else "word"


def is_unit(cell: str) -> bool:
    """Whether a cell could belong to a row of units."""
    return len(cell) < 40 and re.fullmatch(_UNIT_CELL, tidy(cell), re.IGNORECASE) is not None


def same_unit(one: str, other: str) -> bool:
    """Units match whole. Case counts only where it tells milli from mega, as in mW and MW."""
    one, other = (re.sub(r"(?i)(?<=[a-z]{2})s$|[ .^]", "", tidy(unit)) for unit in (one, other))
    if {one[:1], other[:1]} == {"m", "M"} and one[1:] and one[1:] == other[1:]:
        return False
    return _UNIT_NAMES.get(one.lower(), one.lower()) == _UNIT_NAMES.get(
        other.lower(), other.lower()
    )


def decimal_shown(cell: str) -> str | None:
    """The decimal mark, if the cell is a number with only one of the two."""
    whole, _, fraction = cell.removeprefix("-").partition(".")
    if whole.isdigit() and (not fraction or fraction.isdigit()):
        return "." if fraction and (len(fraction) != 3 or len(whole) > 3 or whole == "0") else None
    match = re.match(NUMBER, tidy(cell)) if "." in cell or "," in cell else None
    if match is None:
        return None
    point = re.fullmatch(POINT_DIGITS, match["digits"]) is not None
    comma = re.fullmatch(COMMA_DIGITS, match["digits"]) is not None
    return None if point == comma else "." if point else ","
