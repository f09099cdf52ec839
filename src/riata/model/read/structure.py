"""Signs that a table's rows are not one independent observation each.

Shuffled folds flatter a model of repeated subjects or of a series, and wrong a frequency table.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from riata.tables import Column, Table

_SUBJECTS = re.compile(
    r"(patient|pat|subject|subj|participant|person|individual|respondent|volunteer|donor|student"
    r"|child|infant|mother|animal|mouse|rat|chick|customer|client|user|household|family)"
    r"( ?(id|no|nr|num|number|code|name))?|(p|s|u|hh|usubj)?id|mrn"
)
# Fewer labels than this are kinds of rows, such as school subjects, unless the name says "id".
_FEWEST_SUBJECTS, _FEWEST_WITH_ID = 10, 5
# Under any other name it takes this many. Fewer stores or regions are likely meant as predictors.
_FEWEST_UNNAMED = 20
# A few rows entered twice make no repeated measurements.
_REPEATED_SHARE = 0.05
_FEWEST_IN_SERIES = 20
_CALENDAR_NAME = re.compile(r"year|^yr$|date|time")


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


def subject_column(table: Table, offered: Sequence[Column]) -> str | None:
    """A column that names who or what was measured repeatedly: by its name, or its neighbours."""
    found = [
        c.name for c in offered if c.kind in ("number", "category") and _names_subjects(table, c)
    ]
    # Of nested ones, such as patients in families, the larger unit keeps both whole.
    return min(found, key=lambda name: table.frame[name].n_unique(), default=None)


def _names_subjects(table: Table, column: Column) -> bool:
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", column.name)).lower()
    is_subject, has_id = bool(_SUBJECTS.fullmatch(words)), words.split()[-1:] == ["id"]
    if column.kind == "number" and not (is_subject or has_id):
        return False
    values = table.frame.get_column(column.name).drop_nulls()
    sizes = values.unique_counts().to_numpy()
    fewest = _FEWEST_WITH_ID if has_id else _FEWEST_SUBJECTS
    if len(sizes) < (fewest if is_subject else _FEWEST_UNNAMED):
        return False
    if len(sizes) > (1 - _REPEATED_SHARE) * len(values) or 2 * len(values) < table.n_rows:
        return False
    if column.kind == "number" and (values % 1 != 0).any():
        return False
    # Without "id", a word such as household may head a size, whose commonest value is common.
    if is_subject and (has_id or column.kind == "category" or 5 * sizes.max() <= len(values)):
        return True
    return has_id or _fixes_the_measurements(table, column.name)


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
    """A column of dates, or of years, with one row for each, at even steps or in order."""
    if table.n_rows < _FEWEST_IN_SERIES:
        return None
    for column in offered:
        yearly = column.kind == "number" and _CALENDAR_NAME.search(column.name.lower())
        if not (yearly or column.kind == "date") or table.frame[column.name].has_nulls():
            continue
        times = table.frame[column.name].to_physical().to_numpy()
        steps, listed = np.diff(np.sort(times)), np.sign(np.diff(times))
        if (yearly and not 1000 <= times.min() <= times.max() <= 2200) or np.mean(steps > 0) < 0.95:
            continue
        even = np.mean(np.abs(steps - np.median(steps)) <= np.median(steps) / 4) >= 0.7
        if even or listed.min() >= 0 or listed.max() <= 0:
            return column.name
    return None
