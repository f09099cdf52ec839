"""The fitters that can also certify coefficients which were found in some other way."""

from riata.design import Dataset
from riata.engine.fitters.likelihood import LikelihoodFitter
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.options import SolveOptions
from riata.support.errors import InputError

Certifier = SquaredFitter | LikelihoodFitter


def certifier_for(data: Dataset, options: SolveOptions, lams: int) -> Certifier:
    """For about `lams` values of lam."""
    if options.loss.quadratic:
        return SquaredFitter.of(data, options, lams)
    if not options.loss.is_smooth:
        raise InputError(
            f'{options.loss.name} loss cannot be combined with radius or solver="sgd". '
            'Give lam, with solver="auto".'
        )
    return LikelihoodFitter(data, options)
