"""Which kind a column of text is. What its distinct texts are counts, more than their shares."""

import re
from typing import Literal

import numpy as np
from msgspec.structs import replace

from riata.tables.block import rows_named
from riata.tables.cells.text_column import BAND, TextColumn
from riata.tables.patterns import CHOICES, is_unit
from riata.tables.table import Column

# Up to this many repeated numbers may be grades, and then a word among them is one more;
_FEW = 12
# up to this many, such as the chromosomes, if they are whole and the words repeat too.
_SEVERAL = 30
ZERO_LED = r"^0[0-9]+$"
LONG_CODE = r"^[0-9]{16,}$"
_CODE = r"^[A-Za-z]{1,4}[- ]?[0-9][0-9.]*[A-Za-z]?$|^[0-9]+[A-Za-z]$|^[A-Z]$"
# People pad these with a zero, and still mean a number.
_CALENDAR_NAME = r"(?i)(^|[\W_])(y(ea)?r|yy|month|mo|mm|week|day|dd|h(ou)?r|hh|min(ute)?|age)s?$"


def infer_kind(text: TextColumn) -> Column:
    """The column with its kind. Cells that do not fit it are refused when it is read."""
    column, present, typed = text.column, text.present, text.context.block.typed
    labels = replace(column, kind="category")
    if not present.any():
        return column if text.blank.all() else labels
    if text.marked("true", "false")[present].all():
        return labels if typed else replace(column, kind="boolean")
    strays = present & ~text.is_number
    if not strays.any():
        return labels if _are_codes(text) else column
    numbers = text.counts[text.is_number].sum()
    if text.counts[text.is_date].sum() > numbers:
        dated = _nearly_all(text, text.is_date) and not _are_seasons(text)
        return replace(column, kind="date") if dated else labels
    if _are_durations(text):
        return replace(column, duration=_duration_form(text))
    return labels if _are_labels(text, strays) else column


def _nearly_all(text: TextColumn, mask: np.ndarray) -> bool:
    """Nine tenths, since codes such as 10-12-14 may pass for dates by chance. Typed text is
    believed, so there it takes all."""
    fitting, others = text.counts[mask].sum(), text.counts[text.present & ~mask].sum()
    slips = 0 if text.context.block.typed else max(1, fitting / 9)
    return bool(others <= slips and fitting > others)


def _are_seasons(text: TextColumn) -> bool:
    """2010-11 is no month if 2009-10 and 2011-12 stand beside it."""
    if not 1 < text.present.sum() <= 200:
        return False
    found = (re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", cell) for cell in text.texts(text.present))
    return all(match and (int(match[1]) + 1) % 100 == int(match[2]) for match in found)


def _are_durations(text: TextColumn) -> bool:
    durations = text.spellings.durations
    if not durations.plain[text.used].any():
        return False
    dilutions = text.matching("^1:[0-9]+0$")[text.present].all()
    return not dilutions and _nearly_all(text, ~np.isnan(durations.seconds["h:mm"][text.used]))


def _duration_form(text: TextColumn) -> Literal["h:mm", "m:ss"]:
    """Beside 1:02:10 or 12:30.5, a time such as 59:30 is in minutes."""
    durations, used = text.spellings.durations, text.used
    short = text.matching("^[0-9]+:[0-9]+$")
    hours = durations.seconds["h:mm"][used] / 3600
    beyond = durations.full[used].any() and (hours[short] > hours[durations.full[used]].max()).any()
    shorter = beyond and (hours[short] >= 24).any()
    return "m:ss" if shorter or text.matching("^[0-9]+:[0-9]+[.,]").any() else "h:mm"


def _are_codes(text: TextColumn) -> bool:
    """Whether cells that all pass for numbers are labels even so."""
    present, values = text.present, text.either[text.present]
    whole, kinds = bool((values == np.floor(values)).all()), len(values)
    if whole and not text.unit and _has_leading_zeros(text):
        return True
    if whole and np.abs(values).max() > 2**53 and len(np.unique(values)) < kinds:
        long = text.matching(LONG_CODE)
        return bool(long.any()) and _as_labels(text, long, "a number would lose digits of")
    if kinds <= 500 and _are_choices(text):
        return _as_labels(text, text.matching(CHOICES), "it lists choices such as")
    if kinds > _SEVERAL:
        return False
    if text.context.block.typed and len(set(values)) < kinds and not whole:
        return True  # Versions, such as 1.1 and 1.10.
    # A minus may follow an amount, but not a grade such as 2- or a period such as 1950-.
    signed = text.matching(r"^(?:[0-9]{1,2}[-*]|(?:19|20)[0-9]{2}-)$") | (
        text.marked("none", "nil") & (values > 0).all()
    )
    signed &= ~text.matching("^None$")  # Python writes this for a gap.
    scaled = text.matching("^[0-9]{1,2}[KMBT]$") & (kinds <= _FEW)
    if text.marked("none", "nil").any() and not _repeat(text, present):
        return False
    return whole and (signed | scaled).any() and _as_labels(text, signed | scaled, "it has")


def _has_leading_zeros(text: TextColumn) -> bool:
    """Codes are padded to one width, so a lone 07 among shorter numbers is a slip."""
    if not (padded := text.matching(ZERO_LED) & text.present).any():
        return False
    width = min(map(len, text.texts(padded)))
    if width == 2 and re.search(_CALENDAR_NAME, text.column.name):
        return False
    shorter = text.matching(f"^[0-9]{{1,{width - 1}}}$") & text.present
    if text.counts[shorter].sum() > text.counts[padded].sum() and not text.context.block.typed:
        return False
    return _as_labels(text, padded, "it has codes such as")


def _are_choices(text: TextColumn) -> bool:
    """Ticked boxes are listed in rising order, which the two halves of 3,2 are not."""
    if not (listed := text.matching(CHOICES)).any():
        return False
    block, options = text.context.block, text.context.request.options
    if (
        options.decimal == ","
        or block.decimal == ","
        or (block.separator == ";" and not block.decimal)
    ):
        return False
    if not (listed | text.matching("^[0-9]{1,2}$"))[text.present].all():
        return False
    lists = [[int(part) for part in cell.split(",")] for cell in text.texts(listed)]
    rising = all(parts == sorted(set(parts)) for parts in lists)
    halves = all(parts[1:] == [5] for parts in lists)
    return rising and not halves and (block.decimal == "." or _repeat(text, text.present))


def _are_labels(text: TextColumn, strays: np.ndarray) -> bool:
    """Whether a mix of numbers and words is meant so, rather than measurements with slips."""
    numbers = text.is_number & np.isfinite(text.either)  # Among words, "Inf" is a word.
    if not numbers.any():
        return True
    values, kinds = text.either[numbers], numbers.sum()
    whole, cells = bool((values == np.floor(values)).all()), text.counts[numbers].sum()
    words = strays & ~_in_other_units(text, strays) & ~text.matching("^[<>≤≥~]")
    word_cells, stray_cells = text.counts[words].sum(), text.counts[strays].sum()
    # Measurements vary: many different values beside a word or two.
    if word_cells > max(cells - 1, 1) and not (kinds >= 10 and words.sum() <= 2):
        return True
    if text.matching(CHOICES)[strays].all() and kinds <= 500:
        return _as_labels(text, strays, "it lists choices such as")
    # One cell that is nearly a number, or that breaks a constant, is a slip.
    slip = stray_cells == 1 and (kinds == 1 or text.matching("[0-9]")[strays].any())
    several = kinds <= _FEW or (kinds <= _SEVERAL and whole and word_cells > 1)
    grades = several and not slip and cells >= 1.5 * kinds
    bands = whole and text.matching(BAND)[strays].all()
    # A lone letter, such as T for a trace of rain, stands for an amount.
    coded = word_cells > 1 and (words.sum() > 1 or text.matching("[0-9]")[words].all())
    codes = coded and text.matching(_CODE)[strays].all() and (whole or words.sum() >= 10)
    codes |= whole and (words.sum() >= 10 or text.matching(ZERO_LED)[numbers].sum() > 1)
    # Typed text is believed, but to take 5 kg and 300 g for names would hide the mix.
    believed = text.context.block.typed and (words.any() or not text.unit)
    labels = grades or bands or codes or believed
    return bool(labels) and _as_labels(text, strays, "it mixes numbers with words such as")


def _in_other_units(text: TextColumn, strays: np.ndarray) -> np.ndarray:
    numbers = text.spellings.numbers
    units = numbers.unit[text.used]
    real = [
        u for u in np.unique(units[strays])[:100].tolist() if not u or is_unit(numbers.units[u])
    ]
    other: np.ndarray = strays & ~np.isnan(text.either) & np.isin(units, real)
    return other


def _repeat(text: TextColumn, mask: np.ndarray) -> bool:
    return bool(text.counts[mask].sum() >= 2 * mask.sum())


def _as_labels(text: TextColumn, signs: np.ndarray, because: str) -> bool:
    row, sign = text.first(signs)
    text.context.notes.append(
        f"Read {text.column.name!r} as categories, as {because} {sign!r} "
        f"({rows_named(np.array([row]), text.context.block.row_name)})."
    )
    return True
