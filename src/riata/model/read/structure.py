"""Signs that a table's rows are not one independent observation each.

Shuffled folds flatter a model of repeated subjects or of a series, and wrong a frequency table.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from riata.model.schema.variables import YEARS
from riata.tables import Column, Table

_NUMBERED = r"( ?(id|no|nr|num|number|code|name))?"
_PEOPLE = (
    "patient|pat|subject|subj|participant|person|individual|respondent|volunteer|donor|student"
    "|child|infant|mother|customer|client|user|household|family|worker|employee|athlete|rater"
)
# Under these names, words are kinds, such as oak and ash, and only codes name individuals.
_CREATURES = (
    "animal|mouse|rat|chick|cow|calf|pig|sheep|horse|dog|cat|rabbit|monkey|bird|fish|tree|plant"
    "|seed|specimen"
)
_SUBJECTS = re.compile(
    rf"({_PEOPLE}|(?P<creature>{_CREATURES})){_NUMBERED}|(p|s|u|hh|usubj)?id|mrn"
)
# A number under one of these names is a label if it has one row at each of several times.
_UNITS = re.compile(
    rf"(firm|company|bank|store|shop|school|hospital|site|plot|unit|city|county|state|country|nr)"
    rf"{_NUMBERED}"
)
# Fewer labels than this are kinds of rows, such as school subjects, unless they are codes with
# about as many rows each, or the name says "id".
_FEWEST_SUBJECTS, _FEWEST_CODES = 10, 5
# Under any other name it takes this many. Fewer stores or regions are likely meant as predictors.
_FEWEST_UNNAMED = 20
# A few rows entered twice make no repeated measurements.
_REPEATED_SHARE = 0.05
_ROWS_IN_A_LARGE_STRATUM = 50
_FEWEST_IN_SERIES, _FEWEST_IN_PANEL = 20, 10
_CALENDAR_NAME = re.compile(r"year|^yr$|date|time")
_OCCASION_NAME = re.compile(r"time|year|yr|day|week|month|visit|wave|period|occasion|session")
_COUNT_NAME = re.compile(r"freq(uency)?|counts?|n")


def count_column(table: Table, target: str, offered: Sequence[Column]) -> str | None:
    """A column such as Freq that, beside labels alone, makes this a frequency table."""
    numbers = [column for column in offered if column.kind not in ("category", "boolean")]
    if len(numbers) != 1 or not _COUNT_NAME.fullmatch((name := numbers[0].name).lower()):
        return None
    others = [column for column in offered if column.name != name]
    is_table = not table.frame[name].has_nulls() and is_frequency_table(table, target, name, others)
    return name if is_table else None


def is_frequency_table(table: Table, target: str, weights: str, offered: Sequence[Column]) -> bool:
    """Whether whole-number weights count the rows of a cross-tabulation.

    That lists each combination once, and most settings of the predictors with several outcomes.
    A survey's rows either repeat whole, or share no settings.
    """
    names, frame = [column.name for column in offered], table.frame
    if not names or table.sparse is not None or frame[weights].dtype != pl.Float64:
        return False
    counts = frame[weights].to_numpy()
    if (
        (counts % 1).any()
        or counts.min() < 0
        or not counts.any()
        or 2 * frame[target].n_unique() > frame.height
    ):
        return False
    shared = 2 * frame[names].is_duplicated().sum() >= frame.height
    return bool(shared and not frame[[*names, target]].is_duplicated().any())


def are_small_strata(table: Table, strata: str) -> bool:
    """Whether there are many, such as matched sets, which folds would leave with no pairs."""
    count = table.frame[strata].n_unique()
    return count >= _FEWEST_SUBJECTS and table.n_rows < _ROWS_IN_A_LARGE_STRATUM * count


def subject_column(table: Table, offered: Sequence[Column]) -> str | None:
    """A column that names who or what was measured repeatedly: by its name, or its neighbours."""
    found = [
        c.name for c in offered if c.kind in ("number", "category") and _names_subjects(table, c)
    ]
    # Of nested ones, such as patients in families, the larger unit keeps both whole.
    return min(found, key=lambda name: table.frame[name].n_unique(), default=None)


def _names_subjects(table: Table, column: Column) -> bool:
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", column.name)).lower()
    named, has_id = _SUBJECTS.fullmatch(words), words.split()[-1:] == ["id"]
    is_number = column.kind == "number"
    if is_number and not (named or has_id or _UNITS.fullmatch(words)):
        return False
    values = table.frame.get_column(column.name).drop_nulls()
    sizes = values.unique_counts().to_numpy()
    if len(sizes) > (1 - _REPEATED_SHARE) * len(values) or 2 * len(values) < table.n_rows:
        return False
    if len(sizes) < _FEWEST_CODES or (is_number and (values % 1 != 0).any()):
        return False
    coded = is_number or values.unique().str.contains(r"\d").all()
    if named and (has_id or coded or not named["creature"]):
        even = coded and sizes.max() <= 2 * np.median(sizes) <= 4 * sizes.min()
        # Without "id", a word such as household may head a size, whose commonest value is common.
        many = len(sizes) >= _FEWEST_SUBJECTS and (not is_number or 5 * sizes.max() <= len(values))
        if has_id or many or (even and _is_in_runs(values)):
            return True
    if len(sizes) < _FEWEST_UNNAMED:
        return False
    if has_id or (not is_number and _fixes_the_measurements(table, column.name)):
        return True
    # Named firms or countries, followed over the years, stay predictors: see `series_column`.
    occasions = [
        c.name
        for c in table.columns
        if c.kind == "number"
        and _OCCASION_NAME.fullmatch(c.name.lower())
        and (is_number or not _is_calendar(table, c))
    ]
    return any(_is_panel(table, column.name, occasion) for occasion in occasions)


def _is_in_runs(values: pl.Series) -> bool:
    """Whether equal values tend to be listed together, as one subject's rows are."""
    return 2 * len(values.rle()) <= len(values)


def _is_panel(table: Table, unit: str, time: str) -> bool:
    """Whether each unit has at most one row at each time, and at least a third of them."""
    frame = table.frame[[unit, time]]
    units, times = frame[unit].n_unique(), frame[time].n_unique()
    if min(units, times) < 2 or not table.n_rows <= units * times <= 3 * table.n_rows:
        return False
    return table.n_rows >= 2 * max(units, times) and not frame.is_duplicated().any()


def _is_calendar(table: Table, column: Column) -> bool:
    """Whether it holds a date, or a year, in every row."""
    is_year = column.kind == "number" and _CALENDAR_NAME.search(column.name.lower())
    if not (is_year or column.kind == "date") or (values := table.frame[column.name]).has_nulls():
        return False
    return not is_year or values.is_between(*YEARS).all()


def _fixes_the_measurements(table: Table, name: str) -> bool:
    """Whether, of the first numbers, several and at least half never change within a level."""
    numbers = [c.name for c in table.columns if c.kind == "number" and c.name != name][:50]
    frame = table.frame[[name, *numbers]].head(5000)
    levels = frame[name].n_unique()
    varied = [number for number in numbers if 2 * frame[number].n_unique() > levels]
    if len(varied) < 2:
        return False
    most = frame.group_by(name).agg(pl.nth(frame.columns.index(n)).n_unique() for n in varied)
    fixed = sum(most[number].max() == 1 for number in varied)
    return fixed >= max(2, len(varied) / 2)


def series_column(table: Table, offered: Sequence[Column]) -> str | None:
    """A column of dates or years with one row for each, at even steps or in order.

    Or one row for each and for each level of a category, such as every country in every year.
    """
    if table.n_rows < _FEWEST_IN_SERIES:
        return None
    units = [column.name for column in offered if column.kind == "category"]
    for column in (column for column in offered if _is_calendar(table, column)):
        times = table.frame[column.name].to_physical().to_numpy()
        steps, listed = np.diff(np.sort(times)), np.sign(np.diff(times))
        if np.mean(steps > 0) < 0.95:
            if np.count_nonzero(steps) + 1 >= _FEWEST_IN_PANEL and any(
                _is_panel(table, unit, column.name) for unit in units
            ):
                return column.name
            continue
        even = np.mean(np.abs(steps - np.median(steps)) <= np.median(steps) / 4) >= 0.7
        if even or listed.min() >= 0 or listed.max() <= 0:
            return column.name
    return None
