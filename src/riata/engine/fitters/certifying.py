"""The fitters that can also certify coefficients which were found in some other way."""

from riata.design import Dataset
from riata.engine.fitters.likelihood import GeneralizedFitter
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.options import Options

Assessor = SquaredFitter | GeneralizedFitter


def assessor_for(data: Dataset, options: Options, lams: int) -> Assessor:
    """For about `lams` values of lam."""
    if options.loss.name == "squared":
        return SquaredFitter.of(data, options, lams)
    return GeneralizedFitter(data, options)
