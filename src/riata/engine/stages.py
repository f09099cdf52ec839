"""A fitter for all the options: adaptive weights first, then the penalty, then the relaxation."""

from dataclasses import dataclass, replace

import numpy as np

from riata.design import Dataset
from riata.engine.fits import PathArrays
from riata.engine.fitters.choice import Fitter, fitter_for
from riata.engine.fitters.gram_choice import prefers_moments
from riata.engine.options import SolveOptions
from riata.support.arrays import Floats
from riata.support.errors import InputError

# A capped path is fitted this many lams further each time, until it has too many terms.
_CAP_STEP = 20


def staged_fitter(
    data: Dataset, options: SolveOptions, lams: Floats | None, max_terms: int | None = None
) -> Fitter:
    """As `fitter_for`. The path ends before the first lam with more than `max_terms` columns."""
    if options.is_staged:
        count = 100 if lams is None else len(lams)
        if options.loss.quadratic and prefers_moments(data, options, count):
            data = replace(data, moments=data.fold_moments())  # One pass serves every stage.
        from riata.engine.adaptive import adapted

        options = adapted(data, options)
    fitter = fitter_for(data, options, lams)
    if max_terms is not None:
        fitter = _CappedFitter(fitter, max_terms)
    if options.relax is None:
        return fitter
    from riata.engine.relaxed import RelaxedFitter

    return RelaxedFitter(fitter, data, options, lams is None)


@dataclass
class _CappedFitter:
    """The smallest lams are by far the dearest, so fitting the others again costs little."""

    fitter: Fitter
    max_terms: int

    def default_lams(self) -> Floats:
        return self.fitter.default_lams()

    def fit(self, lams: Floats) -> PathArrays:
        step = max(_CAP_STEP, len(lams) // 5)
        for count in range(step, len(lams) + step, step):
            fits = self.fitter.fit(lams[:count])
            if (over := fits.terms > self.max_terms).any():
                if over[0]:
                    raise InputError(
                        f"The fit has {fits.terms[0]} terms even at lam={lams[0]:.4g}, more than "
                        f"max_terms={self.max_terms}. Allow more, or use a larger lam or l1_ratio."
                    )
                return fits.take(np.arange(over.argmax()))
        return fits
