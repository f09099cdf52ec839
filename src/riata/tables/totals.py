"""Totals and averages among the rows, which their arithmetic tells from data."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from riata.support.arrays import Floats, Indices, Mask
from riata.tables.block import Block, is_empty
from riata.tables.cells.numbers import read_numbers
from riata.tables.patterns import NUMBER, look, tidy

TOTAL = (
    "(?:sub-?)?(?:totals?|totale|totaal|totalt)|sum|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
    "|(?:gesamt)?ergebnis|suma|somme|razem|[иИ]того|[вВ]сего|[合小总總][计計]"
)
_AVERAGE = "average|avg|mean|mittelwert|moyenne|promedio"
_STATISTIC = r"median|st\.? ?dev|std|sd|min(?:imum)?|max(?:imum)?|count"
_WORD = f"(?:{TOTAL}|{_AVERAGE})"
_LABEL = (
    rf"(?i)^\s*(?:{_WORD}(?:$|[ :])|(?:{_STATISTIC}|overall|all(?: \S+)?):?\s*$)"
    rf"|[ (:-]{_WORD}[:)]?\s*$"
)
# These name no kind of thing, so they need no arithmetic.
_ALWAYS_TOTAL = "(?i)^(?:sub-? ?|grand )total"
# The first columns are enough to find a total by.
_LABEL_COLUMNS, _VALUE_COLUMNS = 4, 16
# Subtotals recur, and a grand total is at an end, so this many rows at each end show any.
_END_ROWS = 2500
# A label is a total if this share of its rows add up. A level's rows may do so by chance.
_AGREEMENT = 0.8
_MOST_TESTED = 20_000


def without_totals(block: Block) -> Block:
    """The block without the rows that sum or average others."""
    if block.height < 3 or len(block.cells) < 2:
        return block
    columns = list(block.cells.values())[:40]
    holds = [(cells.alias(""), _holds_values(cells)) for cells in columns]
    valued = [cells for cells, is_value in holds if is_value][:_VALUE_COLUMNS]
    texts = [(cells, is_value) for cells, is_value in holds if cells.dtype == pl.String]
    names = [cells for cells, is_value in texts if not is_value][:_LABEL_COLUMNS]
    labelling = [*names, *(cells for cells, is_value in texts[:2] if is_value)]
    if not valued or not _may_have_totals(block, labelling, names, valued):
        return block
    values = np.column_stack([_numbers(cells, block) for cells in valued])
    labels = _labels(labelling, block.height)
    is_label = labels != ""
    found = _by_label(labels, values, block) | _by_size(values, is_label, block)
    if names and 0 < (unnamed := is_empty(names[0]) & ~is_label).sum() < block.height / 3:
        rows = np.flatnonzero(unnamed & (np.nan_to_num(values) != 0).any(axis=1))[:_MOST_TESTED]
        adds_up = _Sums(values, unnamed | found).add_up(rows, labelled=False)
        found[rows[adds_up]] |= adds_up.sum() >= _AGREEMENT * len(rows)
    if not found.any() or found.all():
        return block
    # A file to score keeps its empty rows, but not the one that sets a total apart.
    above = np.flatnonzero(found[1:] & ~found[:-1])
    found[above] = np.all([is_empty(cells.gather(above)) for cells in columns], axis=0)
    return block.without(found, "Skipped rows that total or summarize others")


def _holds_values(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    sample = cells[len(cells) // 2 - min(len(cells) // 2, 4) :][:9].to_list()
    written = [tidy(cell) for cell in sample if look(cell or "") in ("value", "word")]
    numbers = [cell for cell in written if look(cell) == "value" and re.match(NUMBER, cell)]
    return 2 * len(numbers) > len(written)


def _numbers(cells: pl.Series, block: Block) -> Floats:
    if cells.dtype != pl.String:
        numbers = cells.cast(pl.Float64).to_numpy()
    else:
        decimal = block.decimal or ("," if block.separator == ";" else ".")
        numbers = read_numbers(cells.alias("").fill_null("").str.strip_chars()).under(decimal)
    return np.where(np.abs(numbers) < 1e150, numbers, np.nan)


def _may_have_totals(
    block: Block, labelling: list[pl.Series], names: list[pl.Series], valued: list[pl.Series]
) -> bool:
    """A quick look at the ends for a label, or for a greatest value that is a total's."""

    def ends(cells: pl.Series) -> pl.Series:
        is_long = block.height > 2 * _END_ROWS
        return pl.concat([cells.head(_END_ROWS), cells.tail(_END_ROWS)]) if is_long else cells

    if labelling and pl.concat(map(ends, labelling)).str.contains(_LABEL).any():
        return True
    for cells in [valued[0], *valued[1:][-2:]]:
        numbers = np.abs(np.nan_to_num(_numbers(ends(cells), block)))
        top = int(numbers.argmax())
        if numbers[top] > 0.4 * numbers.sum() or (names and not ends(names[0])[top]):
            return True
    return False


def _labels(columns: Sequence[pl.Series], height: int) -> np.ndarray:
    """For each row, its first cell that reads like a total's label, or "" for none."""
    labels = np.full(height, "", dtype=object)
    for cells in reversed(columns):
        rows = cells.str.contains(_LABEL).fill_null(False).arg_true()
        labels[rows.to_numpy()] = cells.gather(rows).str.strip_chars().to_list()
    return labels


def _by_label(labels: np.ndarray, values: Floats, block: Block) -> Mask:
    """The labelled rows that are totals."""
    rows, found = np.flatnonzero(labels != ""), np.zeros(len(labels), dtype=bool)
    if not len(rows):
        return found
    kinds, kind, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)

    def are(pattern: str) -> Mask:
        return np.array([re.search(pattern, label) is not None for label in kinds])[kind]

    once, total = counts[kind] == 1, are(f"(?i){TOTAL}")
    average = are(f"(?i){_AVERAGE}") & ~total
    statistic = are(f"(?i)^(?:{_STATISTIC}):?$")
    last = len(labels) - rows == np.arange(len(rows), 0, -1)  # Only labelled rows follow.
    at_end = once & (last | (rows == np.arange(len(rows))))
    sure = are(_ALWAYS_TOTAL)
    # A level such as Average or Total must count as data in the sums of the real totals.
    for suspects in (once | at_end, total | at_end, np.ones_like(once)):
        tested = np.flatnonzero(suspects & ~statistic)[:_MOST_TESTED]
        sums = _Sums(values, np.isin(np.arange(len(labels)), rows[suspects | sure]))
        adds_up = sums.add_up(rows[tested], labelled=True, summing=~average[tested])
        adds_up |= at_end[tested] & sums.are_means(rows[tested])
        # The rest of a long file's rows, or those left off a list, are in its total too.
        edge = total & (block.cut_above | at_end)
        adds_up |= edge[tested] & sums.exceed(rows[tested])
        adds_up |= (edge & block.cut_above)[tested] & (sums.places[rows[tested]] == 0)
        votes, asked = (np.bincount(kind[tested], w, len(kinds)) for w in (adds_up, None))
        sure |= ((votes >= _AGREEMENT * asked) & (asked > 0))[kind]
    if sure[once & total].sum() >= max(3, _AGREEMENT * (once & total).sum()):
        sure |= once & total
    bare = are(f"(?i)^(?:{TOTAL}):?$")
    sure |= at_end & last & bare & (block.cut_above | np.isnan(values[rows]).any(axis=1))
    # Max is a name, unless other summaries stand beside it.
    named = are("(?i)^(?:median|st)") | sure[last].any() | ((statistic & last).sum() > 1)
    found[rows[sure | (statistic & at_end & last & named)]] = True
    return found


def _by_size(values: Floats, is_label: Mask, block: Block) -> Mask:
    """The sum of all the other rows is a total wherever it stands and whatever it is called."""
    found, sizes = np.zeros_like(is_label), np.abs(np.nan_to_num(values)) * ~is_label[:, None]
    tops = sizes.argmax(axis=0)
    # In 1, 2, 4, 8 the last is nearly such a sum too, but only twice the one before.
    stands_out = sizes.max(axis=0) > 2.5 * np.partition(sizes, -2, axis=0)[-2]
    for row in np.unique(tops[stands_out]).tolist():
        suspects = is_label.copy()
        suspects[row] = True
        sums, rows = _Sums(values, suspects), np.array([row])
        found[row] = sums.add_up(rows, labelled=False)[0]
        if (block.cut_above and row == block.height - 1) or (block.cut_below and row == 0):
            found[row] |= sums.exceed(rows)[0] and sums.size >= 20
    return found


class _Sums:
    """Running sums of the rows that are not suspects, to test the suspects against."""

    def __init__(self, values: Floats, suspects: Mask) -> None:
        data, start = values[~suspects], np.zeros((1, values.shape[1]))
        self.values, self.size = values, len(data)
        self.sums = np.vstack([start, np.nancumsum(data, axis=0)])
        self.counts = np.vstack([start, np.cumsum(~np.isnan(data), axis=0)])
        self.places: Indices = np.cumsum(
            ~suspects
        )  # For a suspect, the number of data rows above it.
        self.stops, self.depths = np.unique(self.places[suspects], return_counts=True)

    def _ranges(self, rows: Indices) -> list[tuple[Indices, Indices]]:
        """The rows that each suspect may total: back or on to another suspect, or all of them.

        Where totals nest, an outer one stands next to an inner one, so it reaches to such a run.
        """
        here = self.places[rows]
        ranges: list[tuple[Indices, Indices]] = [
            (np.zeros_like(here), np.full_like(here, self.size))
        ]
        for depth in (1, 2, 3, np.inf):
            stops = np.unique([0, *self.stops[self.depths >= depth], self.size])
            before = stops[np.maximum(np.searchsorted(stops, here) - 1, 0)]
            after = stops[np.minimum(np.searchsorted(stops, here, "right"), len(stops) - 1)]
            ranges += [(before, here), (here, after)]
        return ranges

    def add_up(self, rows: Indices, *, labelled: bool, summing: Mask | bool = True) -> Mask:
        """Whether each row is the sum of a range, if `summing`, or its mean, if `labelled`."""
        values = self.values[rows]
        filled = np.nan_to_num(values) != 0
        wanted, step = filled.sum(axis=1), _last_digit(values)
        telling = (np.abs(values) >= 20) | (step < 1)  # Small whole numbers add up by chance.
        found = np.zeros(len(rows), dtype=bool)
        for start, stop in self._ranges(rows):
            sums, counts = (
                self.sums[stop] - self.sums[start],
                self.counts[stop] - self.counts[start],
            )
            # Each part was rounded, and those errors grow as the root of their number.
            slack = np.minimum(step * (1 + np.sqrt(counts)) / 2, 0.02 * np.abs(values))
            slack = np.maximum(slack if labelled else 0, 1e-9 * np.abs(values))
            summed = filled & (np.abs(values - sums) <= slack) & np.reshape(summing, (-1, 1))
            many, size, told = (
                summed.sum(axis=1),
                stop - start,
                (summed & telling & (counts > 1)).any(axis=1),
            )
            if not labelled:
                enough = (many > 1) | ((many == wanted) & (size >= 5))
                found |= told & enough & (2 * many >= wanted) & (size >= 3)
                continue
            close = np.abs(values * counts - sums) <= np.maximum(step / 2, slack * 1e-7) * counts
            averaged = filled & close & (step < 0.1) & (counts > 1)
            found |= (many > 0) & ((many == wanted) | ((2 * many >= wanted) & (size > 1)))
            found |= told & (size >= 5) & (5 * many >= wanted)
            found |= averaged.any(axis=1) & (size > 2) & ((summed | close | ~filled).all(axis=1))
        return found

    def are_means(self, rows: Indices) -> Mask:
        """Whether each row is the mean of all the data, to the digits that it shows."""
        values, counts = self.values[rows], self.counts[-1]
        off = np.abs(values - self.sums[-1] / np.maximum(counts, 1))
        close = off <= np.maximum(_last_digit(values) / 2, 1e-9 * np.abs(values))
        agree: Mask = 4 * close.sum(axis=1) > 3 * (~np.isnan(values)).sum(axis=1)
        return agree & (self.size > 2)

    def exceed(self, rows: Indices) -> Mask:
        """Whether each row is at least the sum of the data above it, or of all if it is first."""
        above = self.sums[np.where(self.places[rows] > 0, self.places[rows], -1)]
        values = self.values[rows]
        enough: Mask = 2 * ((values >= above) & (above > 0)).sum(axis=1) >= values.shape[1]
        return enough & (self.size > 2)


def _last_digit(values: Floats) -> Floats:
    """The place value of each number's last digit: 1 for 120, and 0.01 for 3.25."""
    step = np.full(values.shape, 1e-9)
    for places in range(8, -1, -1):
        step[np.abs(np.round(values, places) - values) <= 1e-13 * np.abs(values)] = 10.0**-places
    return step
