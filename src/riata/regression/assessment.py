"""The fitters that can also certify coefficients which were found in some other way."""

from riata.design import Dataset
from riata.regression.generalized import GeneralizedFitter
from riata.regression.options import Options
from riata.regression.squared import SquaredFitter

Assessor = SquaredFitter | GeneralizedFitter


def assessor_for(data: Dataset, options: Options, lams: int) -> Assessor:
    """For about `lams` values of lam."""
    if options.loss.name == "squared":
        return SquaredFitter.of(data, options, lams)
    return GeneralizedFitter(data, options)
