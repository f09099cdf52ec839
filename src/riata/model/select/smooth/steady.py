"""Hessians for a loss that bends alike at every fit, so that none of their work is repeated.

Squared loss does, and so does gamma loss on average: its expected curvature is 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from riata.design.tabled import Cells
from riata.model.select.smooth.layout import Layout
from riata.objective.losses import Loss
from riata.support.arrays import Floats


def is_steady(loss: Loss) -> bool:
    if not loss.is_likelihood or not loss.sums_over_rows or loss.score_per_class:
        return False
    scores = np.array([[-1.0, 0.5, 2.0]])
    return np.allclose(loss.curvature(loss.mean(scores.copy()), scores).diagonal(), 1, 1e-12, 0)


@dataclass
class SteadyHessians:
    """For one training set, whose rows lie in these `spans`. Its losses share it."""

    weights: Floats
    spans: list[slice]
    _grams: dict[tuple[tuple[int, ...], ...], list[Floats]] = field(default_factory=dict)

    def of(self, layout: Layout, cells: Cells) -> list[Floats]:
        """For each span. A line and its curves are in the same cells."""
        if (key := tuple(layout.tables)) not in self._grams:
            self._grams = {key: [self._gram(layout, cells, span, 0) for span in self.spans]}
        return [layout.among_functions(gram) for gram in self._grams[key]]

    def extended(self, known: Sequence[Floats], layout: Layout, cells: Cells) -> list[Floats]:
        """Given those of its first functions, if the others are all in later tables."""
        old, size = len(known[0]), len(layout.owners)
        later, hessians = Layout(layout.parts[layout.owners[old] :]), []
        for span, corner in zip(self.spans, known, strict=True):
            gram = self._gram(layout, cells, span, layout.size - later.size)
            hessian = np.empty((size, size))
            hessian[:, old:] = layout.in_functions(later.in_functions(gram.T).T)
            hessian[:old, :old], hessian[old:, :old] = corner, hessian[:old, old:].T
            hessians.append(hessian)
        return hessians

    def _gram(self, layout: Layout, cells: Cells, span: slice, first: int) -> Floats:
        return cells.take(span).gram(self.weights[span], layout.size, first)
