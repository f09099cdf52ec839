"""A column of text as levels."""

import re

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.tables.block import as_labels, some
from riata.tables.cells.context import Context
from riata.tables.cells.text_column import TextColumn
from riata.tables.levels import by_value, fold, merge_note
from riata.tables.patterns import BLANKS
from riata.tables.table import Column

# A column of just these letters has words cut short, so their case is an accident too.
_INITIALS = ("m", "f"), ("m", "w"), ("y", "n"), ("t", "f")
_PLACE_NAME = r"(?i)countr|continent|region|nation|market|geo|iso"


def read_levels(text: TextColumn) -> tuple[Column, pl.Series]:
    """The column with how it was written, and its levels."""
    column, context = text.column, text.context
    gaps = text.marked("", *column.missing)
    if not context.known and column.verbatim:
        column = replace(column, level_marks=tuple(sorted(text.texts(text.blank & ~gaps))))
    elif not context.known:
        marks = ("NA",) * _na_is_a_place(text)
        column = replace(column, minus_is_level=bool(text.marked("+").any()), level_marks=marks)
    marks = column.level_marks + ("-", "--")[: column.rules] * column.minus_is_level
    blank = gaps if column.verbatim and not context.request.scoring else text.blank
    if marks:
        blank = gaps | (blank & ~text.matching(f"^(?:{'|'.join(map(pl.escape_regex, marks))})$"))
    chosen = text.used
    if not text.context.request.scoring and text.spellings.alike is not None:
        chosen = _merged(text, blank, column.verbatim)
    rows = pl.Series(text.spread(np.where(blank, np.nan, chosen)), nan_to_null=True)
    levels = by_value(text.spellings.text) if column.rules == 1 else text.spellings.text
    return column, levels.gather(rows.cast(pl.UInt32))


def read_typed_levels(
    column: Column, cells: pl.Series, context: Context
) -> tuple[Column, pl.Series]:
    """The labels of a frame stay as they are. Only an empty one, or a given mark, is a gap."""
    labels = as_labels(cells).alias("")
    if column.missing:
        marks = [mark.strip().lower() for mark in column.missing]
        levels = labels.unique().drop_nulls()
        gaps = levels.filter(levels.str.strip_chars().str.to_lowercase().is_in(marks))
        labels = labels.replace(gaps.to_list(), None) if len(gaps) else labels
    if (labels == "").any():
        labels = labels.replace("", None)
    if not context.known:
        levels = labels.unique().drop_nulls()
        column = replace(column, level_marks=tuple(sorted(levels.filter(levels.is_in([*BLANKS])))))
        if (folded := fold(levels)).n_unique() < len(levels):
            _note_alike(column, levels.filter(folded.is_duplicated()).to_list(), context)
    return column, labels


def _note_alike(column: Column, levels: list[str], context: Context) -> None:
    if levels:
        listed = some([*map(repr, sorted(levels, key=lambda level: (level.casefold(), level)))])
        context.notes.append(f"Kept apart levels of {column.name!r} that look alike: {listed}.")


def _na_is_a_place(text: TextColumn) -> bool:
    """Among codes in capitals, NA may be Namibia or North America."""
    if not text.blank.any() or not (is_na := text.matching("^NA$")).any():
        return False
    empty = text.marked("")
    coded = (text.matching("^[A-Z]{2,5}$") | empty).all() and (~is_na & ~empty).sum() > 1
    return bool(coded and (empty.any() or re.search(_PLACE_NAME, text.column.name)))


def _merged(text: TextColumn, blank: np.ndarray, verbatim: bool) -> np.ndarray:
    """For each text, its level's commonest spelling and, of equals, the plainest."""
    assert text.spellings.alike is not None
    folds, keys = (codes[text.used] for codes in text.spellings.alike)
    if len(np.unique(folds[~blank])) == (~blank).sum():
        return text.used
    chosen = text.used.copy()
    if not verbatim:
        if len(np.unique(folds[~blank])) == 2 and any(
            text.marked(*pair)[~blank].all() for pair in _INITIALS
        ):
            keys = folds
        order = np.lexsort((text.spellings.oddity[text.used], -text.counts, blank))
        _, first, group = np.unique(keys[order], return_index=True, return_inverse=True)
        chosen[order] = text.used[order[first[group]]]
    if (respelt := (chosen != text.used) & ~blank).any():
        pairs = zip(text.texts(respelt), text.spellings.text.gather(chosen[respelt]), strict=True)
        # Texts are trimmed, so those that only had spaces around them look the same.
        if differing := {(spelling, level) for spelling, level in pairs if spelling != level}:
            text.context.notes.append(merge_note(text.column.name, differing))
    levels = ~respelt & ~blank
    shared, counts = np.unique(folds[levels], return_counts=True)
    _note_alike(text.column, text.texts(levels & np.isin(folds, shared[counts > 1])), text.context)
    return chosen
