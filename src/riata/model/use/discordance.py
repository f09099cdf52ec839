"""The error of a model of times to an event: the share of pairs that it ranks wrongly.

That is no mean over rows. But each row is given the error plus its own influence on it, so that
these values have the right mean and standard error, and are then treated like any other loss.
"""

import numpy as np

from riata.generalization.scores.survival import concordance
from riata.model.schema.survival import Survival
from riata.support.arrays import Floats
from riata.support.errors import InputError

# A row's influence is measured against as many others as keep the pairs under this. Using fewer
# than all adds noise, which only widens an interval.
_MOST_PAIRS = 20_000_000
_PAIRS_AT_ONCE = 1_000_000


def expected_events(survival: Survival, periods: Floats, scores: Floats) -> Floats:
    """Each row's cumulative hazard over its period."""
    expected = np.zeros(len(scores))
    for stratum, own in enumerate(survival.log_hazards):
        rows = np.flatnonzero(periods[:, 2] == stratum)
        logs = np.append(-np.inf, own.values)[
            np.searchsorted(own.times, periods[rows, :2], "right")
        ]
        start, stop = np.exp(np.minimum(logs + scores[rows, None], 300)).T
        expected[rows] = stop - start
    return expected


def discordances(periods: Floats, events: Floats, risks: Floats, weights: Floats) -> Floats:
    """`periods` has each row's start, stop and stratum."""
    y = np.column_stack([periods[:, int(np.isinf(periods[0, 0])) : 2], events])
    error = 1 - concordance(y, risks, weights, periods[:, 2])
    if np.isnan(error):
        raise InputError(
            "No row has an event while another is at risk, so the ranking cannot be tested. "
            "Evaluate again with more rows, or after a longer follow-up."
        )
    starts, stops, strata = periods.T
    rows = np.arange(len(events))
    others = np.random.default_rng(0).permutation(rows)[: _MOST_PAIRS // len(rows)]
    sums = np.zeros((2, len(rows)))
    for own in np.array_split(rows, 1 + len(rows) * len(others) // _PAIRS_AT_ONCE):
        for first, later in ((own[:, None], others), (others, own[:, None])):
            outlasts = (stops[later] > stops[first]) | (
                (stops[later] == stops[first]) & (events[later] == 0)
            )
            at_risk = (starts[later] < stops[first]) & (strata[later] == strata[first])
            compared = (events[first] == 1) & outlasts & at_risk
            wrong = (1 + np.sign(risks[later] - risks[first])) / 2 - error
            sums[:, own] += np.array([compared * wrong, compared]) @ weights[others]
    excess, pairs = sums @ weights / weights.sum()
    return np.asarray(error + 2 * (sums[0] - excess) / (pairs or 1.0))
