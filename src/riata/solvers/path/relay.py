"""A path as a relay of threads, since one run of sweeps cannot be shared among them.

The next batch of lams needs only a rough answer to this one. So each thread finds that, hands it
on, and then certifies its own batch, which is most of the work.
"""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riata.solvers.path.follower import PathFollower, PathSegment
from riata.solvers.path.likelihood import LikelihoodProblem
from riata.solvers.quadratic.problem import first_batch, predict_coefs
from riata.support.arrays import Floats, Indices
from riata.support.progress import report
from riata.support.threads import checkpoint, parallel_map

# Rough answers are found again, this often at most, while a column outside their working set
# breaches by this much. From poorer ones, the next batch would take twice the steps.
_MOST_TRIES, _FAR_OFF = 3, 0.5
# Seconds between two looks at whether the path has been abandoned.
_PATIENCE = 0.05


class _Baton(NamedTuple):
    problem: LikelihoodProblem  # with what the path has learnt so far
    last: PathSegment
    pulls: Floats


class Relay(PathFollower):
    problem: LikelihoodProblem

    def follow(
        self,
        lams: Floats,
        top: PathSegment,
        top_pull: Floats,
        enough: Callable[[Floats], bool] = lambda losses: False,
    ) -> list[PathSegment]:
        size = self.problem.batch_size()
        cuts = range(first_batch(len(lams), size), len(lams), size)
        batches = np.split(lams, cuts)
        batons = [Future[_Baton | None]() for _ in range(len(batches) + 1)]
        batons[0].set_result(_Baton(self.problem.apart(), top, np.atleast_2d(top_pull)))

        def run(leg: int) -> list[PathSegment]:
            onward = None
            try:
                while not wait([batons[leg]], _PATIENCE).done:
                    checkpoint()
                if (baton := batons[leg].result()) is None:
                    return []
                own = replace(self, problem=baton.problem)
                points, pulls, variables = own._rough(batches[leg], baton)
                if not enough(points.losses):
                    onward = _Baton(
                        own.problem.apart(), points.take(slice(-2, None)), pulls[-2:].copy()
                    )
            finally:
                batons[leg + 1].set_result(onward)
            del pulls
            own.screening = self.screening._replace(rough_tolerance=0.0)
            solved, _ = own._settle(batches[leg], variables, points.on(variables))
            report("Solving", [*cuts, len(lams)][leg], len(lams))
            return solved

        return [part for parts in parallel_map(run, range(len(batches))) for part in parts]

    def _rough(self, lams: Floats, baton: _Baton) -> tuple[PathSegment, Floats, Indices]:
        """Rough answers, their pulls, and the working set that those call for."""
        (problem, last, last_pulls), screening = baton, self.screening
        variables = self._predict(last, last_pulls, lams)
        starts = predict_coefs(last.lams, last.on(variables), lams, problem.penalty.take(variables))
        for _ in range(_MOST_TRIES):
            penalty = problem.penalty.take(variables)
            restriction = self._restrict(variables, penalty)
            coefs = restriction.minimize(lams, starts, screening.rough_tolerance)
            pulls, losses = restriction.measure(coefs)
            points = PathSegment(lams, variables, coefs, np.full(len(lams), np.inf), losses)
            ratios = problem.penalty.entry_ratios(pulls, lams)
            miss = np.delete(ratios, variables).max(initial=0) - 1
            variables = self._grow(points.support(), ratios, screening.measured, self._copies_tie)
            if miss < _FAR_OFF:
                break
            starts = points.on(variables)
        return points, pulls, variables
