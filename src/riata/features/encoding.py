"""What one set of training rows makes of the expanded design.

An encoding is learnt from the design's column moments alone, and is a linear map of its columns:
a gap takes the training mean, rare levels share a term, and a level that training lacks takes
the average effect of those it has.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from riata.features.expansion import Expansion
from riata.features.terms import TermKind
from riata.support.arrays import Floats, Indices, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def rare_below(rows: float) -> float:
    """A level is rare with fewer rows than this: too few to estimate, and under 1% of all."""
    return min(5.0, 0.01 * rows) - 1e-9


@dataclass(frozen=True)
class Encoding:
    """Term t is column `sources[t]`, plus `amounts[i]`·column `extras[i]` where `into[i]` is t."""

    expansion: Expansion
    means: Floats
    sources: Indices
    extras: Indices
    into: Indices
    amounts: Floats

    @classmethod
    def learn(
        cls,
        expansion: Expansion,
        means: Floats,
        variances: Floats,
        rows: int,
        degree: int | None,
        free: Mask,
        may_separate: bool = False,
    ) -> Self:
        """The encoding of `rows` training rows whose columns have these means and variances.

        `degree` keeps only so many terms of each number. `free` marks the columns that go
        unpenalized, where a category must leave out one level to have a unique answer. If they
        `may_separate` the outcomes, a rare gap gets no indicator, which would all but surely do so.
        """
        kept = _up_to(expansion, degree)
        fewest = rare_below(rows) * may_separate * free[expansion.gap_columns]
        kept[expansion.gap_columns] = means[expansion.gap_columns] * rows > fewest
        filling = _filling(expansion, means, variances, kept)
        parts = [filling, _pooling(expansion, means, rows, free, kept)]
        extras, targets, amounts = (np.concatenate(part) for part in zip(*parts, strict=True))
        live = kept[targets]
        sources = np.flatnonzero(kept)
        into = np.searchsorted(sources, targets[live])
        return cls(expansion, means, sources, extras[live], into, amounts[live])

    @classmethod
    def plain(cls, expansion: Expansion, degree: int | None) -> Self:
        """For a design with no gaps and no categories, where there is nothing to learn."""
        sources = np.flatnonzero(_up_to(expansion, degree))
        return cls(expansion, np.empty(0), sources, sources[:0], sources[:0], np.empty(0))

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def is_identity(self) -> bool:
        return self.width == self.expansion.width and not len(self.extras)

    def apply(self, columns: Floats | csr_array) -> Floats | csr_array:
        """The terms, from a matrix with the expanded design's columns."""
        if len(self.extras):
            return columns @ self._map
        return columns if self.is_identity else columns[:, self.sources]

    def to_expanded(self, coefs: Floats, terms: Indices) -> tuple[Floats, Indices]:
        """From (terms, n) coefs to those that predict alike, and their expanded columns."""
        if not len(self.extras) and not len(self.expansion.slot_counts):
            return coefs, self.sources[terms]
        if len(self.extras):
            spread: Floats = self._map[:, terms] @ coefs
        else:
            spread = np.zeros((self.expansion.width, coefs.shape[1]))
            spread[self.sources[terms]] = coefs
        starts = self.expansion.slot_starts
        if len(starts) > 1:
            slots = slice(starts[0], starts[-1])
            shares = self.means[slots]
            average = np.add.reduceat(spread[slots] * shares[:, None], starts[:-1] - starts[0])
            absent = np.flatnonzero(shares == 0) + starts[0]
            spread[absent] = average[np.searchsorted(starts, absent, side="right") - 1]
        used = np.flatnonzero(spread.any(axis=1))
        return spread[used], used

    @cached_property
    def _map(self) -> csr_array:
        from scipy.sparse import csr_array

        values = np.concatenate([np.ones(self.width), self.amounts])
        rows = np.concatenate([self.sources, self.extras])
        terms = np.concatenate([np.arange(self.width), self.into])
        return csr_array((values, (rows, terms)), shape=(self.expansion.width, self.width))


def _up_to(expansion: Expansion, degree: int | None) -> Mask:
    if degree is None:
        return np.ones(expansion.width, dtype=bool)
    return ~expansion.terms.are(TermKind.VALUE) | (expansion.terms.functions < degree)


def _filling(
    expansion: Expansion, means: Floats, variances: Floats, kept: Mask
) -> tuple[Indices, Indices, Floats]:
    """Multiples of the gap indicators that move each gap to the mean of the values present.

    Strikes from `kept` the columns that this leaves constant but for rounding.
    """
    indicator_of = np.full(len(expansion.curves), -1)
    indicator_of[expansion.gappy] = expansion.gap_columns
    indicators = indicator_of[expansion.terms.inputs[: expansion.number_starts[-1], 0]]
    targets = np.flatnonzero(indicators >= 0)
    if not len(targets):
        return targets, targets, np.empty(0)
    present = 1 - means[indicators[targets]]
    # mean = present·(mean of those present) + (1 − present)·fill
    excess = means[targets] - expansion.filled_row[targets]
    amounts = np.divide(excess, present, out=np.zeros_like(excess), where=present > 1e-9)
    remaining = variances[targets] - amounts**2 * present * (1 - present)
    kept[targets] &= remaining > 1e-10 * variances[targets]
    return indicators[targets], targets, amounts


def _pooling(
    expansion: Expansion, means: Floats, rows: int, free: Mask, kept: Mask
) -> tuple[Indices, Indices, Floats]:
    """Rare levels join their category's last rare level. Strikes unneeded slots from `kept`."""
    starts, count = expansion.slot_starts, len(expansion.slot_counts)
    slots = np.arange(starts[0], starts[-1])
    category = np.repeat(np.arange(count), expansion.slot_counts)
    present = means[slots] > 0
    rare = present & (means[slots] * rows < rare_below(rows))
    pool = np.zeros(count, dtype=np.intp)
    np.maximum.at(pool, category[rare], slots[rare])
    joining = rare & (slots != pool[category])
    own = present & ~joining

    # The first level is the reference where all would be redundant: two say the same thing.
    owning, firsts, terms = np.unique(category[own], return_index=True, return_counts=True)
    kept[slots] = own
    kept[slots[own][firsts[(terms <= 2) | free[starts[owning]]]]] = False
    return slots[joining], pool[category[joining]], np.ones(np.count_nonzero(joining))
