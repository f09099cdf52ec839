"""`unpenalized` and `positive`: from the names of columns to limits on terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riata.features.encoding import Encoding
from riata.features.expansion import Expansion
from riata.features.terms import TermKind
from riata.model.options import FitOptions, as_names
from riata.model.schema.variables import Variables
from riata.support.arrays import Floats, Mask
from riata.support.errors import InputError
from riata.tables import Table


@dataclass(frozen=True)
class Constraints:
    """Each mask has an entry for each number, then each category, then each sparse feature."""

    free: Mask
    positive: Mask

    @classmethod
    def of(cls, table: Table, variables: Variables, target: str, options: FitOptions) -> Self:
        columns = [number.column for number in variables.numbers]
        columns += [category.column for category in variables.categories]
        labelled = np.zeros(len(columns) + len(variables.sparse), dtype=bool)
        labelled[len(variables.numbers) : len(columns)] = True
        columns += variables.sparse

        def marked(names: list[str], flag: str) -> Mask:
            found = {table.find(name) for name in names}
            for column in found:
                if column.name == target or (flag == "--positive" and column.kind == "category"):
                    what = "the target" if column.name == target else "a category, with no order"
                    raise InputError(f"{flag} cannot apply to {column.name!r}: it is {what}.")
            chosen = {column.name for column in found}
            return np.array([name in chosen for name in columns], dtype=bool)

        if isinstance(options.positive, bool):
            positive = np.full(len(columns), options.positive)
        else:
            positive = marked(as_names(options.positive), "--positive")
        return cls(marked(as_names(options.unpenalized), "--unpenalized"), positive & ~labelled)

    def unpenalized(self, expansion: Expansion) -> Mask:
        """For each expanded column."""
        return expansion.terms.of_marked(self.free)

    def for_terms(self, encoding: Encoding) -> tuple[Floats | None, tuple[Floats, None] | None]:
        """The engine's `penalty_weights` and `bounds`."""
        weights, bounds = None, None
        if self.free.any():
            weights = np.where(self.unpenalized(encoding.expansion)[encoding.sources], 0.0, 1.0)
        if self.positive.any():
            terms = encoding.expansion.terms
            positive = terms.of_marked(self.positive) & ~terms.are(TermKind.GAP)
            bounds = np.where(positive[encoding.sources], 0.0, -np.inf), None
        return weights, bounds
