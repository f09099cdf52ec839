"""The choice of a fitter for a dataset and its options."""

from dataclasses import replace
from typing import Protocol

from riata.design import Dataset
from riata.engine.fits import PathArrays
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.options import SolveOptions
from riata.support.arrays import Floats


class Fitter(Protocol):
    def default_lams(self) -> Floats: ...

    def fit(self, lams: Floats) -> PathArrays:
        """At descending lams."""


def fitter_for(
    data: Dataset,
    options: SolveOptions,
    lams: Floats | None,
    objectives: bool = True,
    guide: PathArrays | None = None,
) -> Fitter:
    """`lams` says what will be asked of it; None stands for the default grid.

    If the `objectives` are not wanted, they may be NaN. A `guide` may save time.
    """
    # The other fitters are imported when needed, since most commands never run them.
    if options.solver == "sgd":
        from riata.engine.fitters.sgd import StochasticFitter

        return StochasticFitter(data, options)
    if not options.loss.quadratic:
        from riata.engine.fitters.likelihood import LikelihoodFitter
        from riata.engine.fitters.sparse_ridge import SparseRidgeFitter
        from riata.engine.fitters.storage import sparse_if_quicker
        from riata.engine.fitters.wide_ridge import WideRidgeFitter

        data = sparse_if_quicker(data, options, lams)
        restated = WideRidgeFitter.if_quicker(data, options, lams)
        kind = SparseRidgeFitter if SparseRidgeFitter.suits(data, options) else LikelihoodFitter
        return restated or kind(data, options, lams is None, objectives=objectives, guide=guide)
    if lams is not None and lams.max() == 0 and options.solver == "auto" and not options.bounded:
        options = replace(options, l1_ratio=0.0)  # The same problem, on the direct solvers' terms.
    return SquaredFitter.of(data, options, 100 if lams is None else len(lams))
