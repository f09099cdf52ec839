"""The finite-class bound: how many rows rule out every bad model.

A model whose true error rate exceeds ε gets n independent rows right with probability below
(1 − ε)ⁿ, so the chance that any of H models does is below H(1 − ε)ⁿ.

It assumes a finite set of models chosen before seeing the data, rows drawn independently from
the distribution on which the model will be used, and a chosen model with no training errors.
Least squares on noisy data meets neither the first condition nor the last.
"""

import math
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext

import numpy as np

from riata.support.arrays import Floats, as_floats
from riata.support.checks import probability, whole_number


def failure_bound(models: float, epsilon: float, n: int) -> float:
    """H(1 − ε)ⁿ: a bound on the chance that one of H `models` gets all n training rows right
    although its true error rate exceeds `epsilon`. A value of 1 or more promises nothing.
    """
    with localcontext(_context(epsilon)):
        return float(_count(models) * _chance_right(epsilon) ** _rows(n))


def sample_size(models: float, epsilon: float, delta: float) -> int:
    """The least n for which `failure_bound(models, epsilon, n)` is at most `delta`."""
    delta = probability(delta, "delta")
    with localcontext(_context(epsilon)):
        n = math.ceil((Decimal(repr(delta)) / _count(models)).ln() / _chance_right(epsilon).ln())
    # Where the bound meets delta exactly, the logarithms' rounding may have added a row.
    return n - 1 if n < 2**40 and failure_bound(models, epsilon, n - 1) <= delta else n


def _context(epsilon: float) -> Context:
    # Decimals, because H may be 2**10000 and 1 − ε must keep all of a tiny ε's digits.
    digits = 50 - 2 * math.floor(math.log10(probability(epsilon, "epsilon")))
    return Context(prec=digits, Emax=10**15, Emin=-(10**15))


def _chance_right(epsilon: float) -> Decimal:
    return 1 - Decimal(repr(float(epsilon)))


def _count(models: float) -> Decimal:
    return Decimal(whole_number(_integer(models), "models", 1))


def _rows(n: float) -> int:
    return whole_number(_integer(n), "n", 0)


def _integer(value: float) -> float:
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True)
class BoundSimulation:
    """For each sample size: the share of trials in which a bad model made no training error,
    and the bound on it."""

    sizes: Floats
    failure_rates: Floats
    bounds: Floats
    trials: int


def simulate_bound(
    models: int, epsilon: float, sizes: object, *, trials: int = 2000, seed: int | None = 0
) -> BoundSimulation:
    """Try the bound on real samples, with a class of models for which it is nearly tight.

    x is uniform on a circle of length 1. Model h is wrong on the arc from h/H to h/H + ε and
    right elsewhere, so all are (just) bad. A trial fails if its sample misses one of the arcs.
    """
    counts = [_rows(n) for n in as_floats(sizes, "sizes").reshape(-1).tolist()]
    models, trials = whole_number(models, "models", 1), whole_number(trials, "trials", 1)
    bounds = np.array([failure_bound(models, epsilon, n) for n in counts])
    generator = np.random.default_rng(seed)
    failures = np.zeros(len(counts))
    for index, n in enumerate(counts):
        batch = max(1, 10**6 // max(n, 1))  # Trials drawn at once, in about 8 MB.
        for done in range(0, trials, batch):
            samples = generator.random((min(batch, trials - done), n))
            failures[index] += _missed_arcs(np.sort(samples), models, epsilon)
    return BoundSimulation(np.array(counts, dtype=float), failures / trials, bounds, trials)


def _missed_arcs(samples: Floats, models: int, epsilon: float) -> int:
    """In how many of the sorted samples some arc fits between two neighbouring points."""
    if samples.shape[1] == 0:
        return len(samples)
    following = np.hstack([samples[:, 1:], samples[:, :1] + 1])
    next_arc = np.ceil(samples * float(models)) / float(models)
    return int(np.count_nonzero((next_arc + epsilon < following).any(axis=1)))
