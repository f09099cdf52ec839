"""The distinct texts of many columns, each interpreted once.

A Polars query costs about 0.1 ms however small, which is too much to pay several times for each
of 20,000 columns. So the columns are stacked, the queries run on their distinct texts, and each
column is left as an array of codes into the results.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from riata.tables.cells.dates import Dates, read_dates
from riata.tables.cells.durations import Durations, read_durations
from riata.tables.cells.numbers import Numbers, read_numbers
from riata.tables.levels import fold, level_key
from riata.tables.patterns import BLANKS, GAPS

TRUE_WORDS, FALSE_WORDS = (
    ["true", "yes", "t", "y", "1", "1.0"],
    ["false", "no", "f", "n", "0", "0.0"],
)


class Spellings:
    """`codes[j]` indexes `text`, and each array derived from it, for the rows of column j."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        stacked = pl.concat([column.alias("") for column in columns]).fill_null("")
        distinct, codes = _encode(stacked)
        self.codes = codes.reshape(len(columns), -1)
        self._is_ascii = (distinct.str.len_bytes() == distinct.str.len_chars()).all()
        if not self._is_ascii or distinct.str.contains(r"^ | $|  |[\x00-\x1f]").any():
            visible = distinct.str.replace_all("[\\x00\\x1a\u200b\ufeff]", "").str.normalize("NFC")
            distinct = visible.str.replace_all(r"\s+", " ").str.strip_chars()
        self.text = distinct
        self._marked: dict[tuple[str, ...], np.ndarray] = {}
        self._matching: dict[str, np.ndarray] = {}

    @cached_property
    def _folded(self) -> pl.Series:
        if self._is_ascii:
            return self.text
        return self.text.str.normalize("NFKC").str.replace_all("[−–]([0-9.,])", "-$1")

    @cached_property
    def _lower(self) -> pl.Series:
        return self._folded.str.to_lowercase()

    @cached_property
    def blank(self) -> np.ndarray:
        """Missing in a column of any kind."""
        return self.text.is_in(list(BLANKS)).to_numpy()

    @cached_property
    def gap(self) -> np.ndarray:
        """Missing in a column that is not a category."""
        return self._lower.is_in(list(GAPS)).to_numpy()

    def marked(self, marks: tuple[str, ...]) -> np.ndarray:
        """Equal to one of the marks, but for case."""
        if marks not in self._marked:
            lowered = pl.Series([mark.strip().lower() for mark in marks], dtype=pl.String)
            self._marked[marks] = self._lower.is_in(lowered.implode()).to_numpy()
        return self._marked[marks]

    def matching(self, pattern: str) -> np.ndarray:
        """Holding a match of the pattern."""
        if pattern not in self._matching:
            self._matching[pattern] = self._folded.str.contains(pattern).to_numpy()
        return self._matching[pattern]

    @cached_property
    def truth(self) -> np.ndarray:
        """1, 0, or NaN for a text that is neither true nor false."""
        false = np.where(self.marked(tuple(FALSE_WORDS)), 0.0, np.nan)
        return np.where(self.marked(tuple(TRUE_WORDS)), 1.0, false)

    @cached_property
    def numbers(self) -> Numbers:
        """The texts as numbers."""
        return read_numbers(self._folded)

    @cached_property
    def dates(self) -> Dates:
        """The texts as dates."""
        return read_dates(self._folded)

    @cached_property
    def durations(self) -> Durations:
        """The texts as lengths of time."""
        return read_durations(self._lower)

    @cached_property
    def alike(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Codes for each text's `fold` and `level_key`, or None if no two texts fold alike."""
        folded = fold(self.text)
        if folded.n_unique() == len(folded):
            return None
        shared = folded.is_duplicated().arg_true()
        keys = self.text.clone().scatter(shared, level_key(self.text.gather(shared)))
        return _encode(folded)[1], _encode(keys)[1]

    @cached_property
    def oddity(self) -> np.ndarray:
        """How many signs of a slip a text has: capitals, a full stop, unusual letters."""
        text = self.text
        signs = [text == text.str.to_uppercase(), text.str.ends_with("."), text != self._folded]
        return pl.DataFrame(dict(zip("abc", signs, strict=True))).sum_horizontal().to_numpy()


def _encode(texts: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct texts in order of appearance, and each row's place among them."""
    distinct = texts.unique(maintain_order=True)
    if len(distinct) == len(texts):
        return distinct, np.arange(len(texts))
    return distinct, texts.cast(pl.Enum(distinct)).to_physical().to_numpy()
