"""The choice of a fitter for a dataset and its options."""

from dataclasses import replace
from typing import Protocol

from riata.design import Dataset
from riata.engine.fits import Fits
from riata.engine.fitters.likelihood import GeneralizedFitter
from riata.engine.fitters.sgd import StochasticFitter
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitters.wide_ridge import RowSpaceFitter
from riata.engine.options import Options
from riata.support.arrays import Floats


class Fitter(Protocol):
    def default_lams(self) -> Floats: ...

    def fit(self, lams: Floats) -> Fits:
        """At descending lams."""


def fitter_for(data: Dataset, options: Options, lams: Floats | None) -> Fitter:
    """`lams` says what will be asked of it; None stands for the default grid."""
    if options.solver == "sgd":
        return StochasticFitter(data, options)
    if options.loss.name != "squared":
        restated = RowSpaceFitter.if_quicker(data, options, lams)
        return restated or GeneralizedFitter(data, options, until_saturated=lams is None)
    if lams is not None and lams.max() == 0 and options.solver == "auto" and not options.bounded:
        options = replace(options, l1_ratio=0.0)  # The same problem, on the direct solvers' terms.
    return SquaredFitter.of(data, options, 100 if lams is None else len(lams))
