"""The engine's fitters, able also to certify coefficients that were found in some other way."""

import numpy as np

from riata.design import Dataset, Scaling
from riata.objective import Penalty, violations
from riata.regression.fits import Fits
from riata.regression.generalized import GeneralizedFitter
from riata.regression.options import Options
from riata.regression.squared import SquaredFitter, _Solved
from riata.solvers.screening import Points
from riata.support.arrays import Floats


class SquaredAssessor(SquaredFitter):
    @property
    def scaling(self) -> Scaling:
        return self.equations.scaling

    @property
    def target_spread(self) -> float:
        return float(self.equations.target_scaling.spread.min())

    def assess(self, lams: Floats, coefs: Floats, levels: Floats) -> Fits:
        """For standardized (lams, targets, columns). The best levels are known, and are used."""
        solved = self._certified(lams, coefs.copy(), self.equations.pulls(coefs), self.penalty)
        return self._in_callers_units(lams, solved, None, len(lams))

    def fits_of(self, points: Points) -> Fits:
        """For one target's solutions, which are already certified."""
        solved = _Solved(
            points.variables, points.coefs[:, None], points.violations, points.losses[:, None]
        )
        return self._in_callers_units(points.lams, solved, None, len(points.lams))


class GeneralizedAssessor(GeneralizedFitter):
    @property
    def scaling(self) -> Scaling:
        return self._scaling

    @property
    def target_spread(self) -> float:
        return self._problem.target_spread

    @property
    def penalty(self) -> Penalty:
        return self._options.penalty(self._scaling.spread)

    def assess(self, lams: Floats, coefs: Floats, levels: Floats) -> Fits:
        """For standardized (lams, outputs, columns), with the scores at the centre of the rows."""
        problem = self._problem
        table = np.concatenate([coefs, levels[..., None]], axis=2).reshape(len(lams), -1)
        pulls, losses, _ = problem.likelihood.evaluate(table, losses=True)
        errors = violations(pulls, table, lams, problem.penalty, problem.target_spread)
        points = Points(lams, np.arange(table.shape[1]), table, errors, losses)
        return self._in_callers_units(points)


Assessor = SquaredAssessor | GeneralizedAssessor


def assessor_for(data: Dataset, options: Options, lams: int) -> Assessor:
    """For about `lams` values of lam."""
    if options.loss.name != "squared":
        return GeneralizedAssessor(data, options, until_saturated=False)
    fitter = SquaredFitter.of(data, options, lams)
    return SquaredAssessor(fitter.equations, options, fitter.penalty)
