"""Tables of categories, and targets for any columns."""

import numpy as np
from scipy import sparse


def indicators(levels, dropped=0):
    rows = np.arange(len(levels))
    return sparse.csc_array((np.ones(len(levels)), (rows, levels)))[:, dropped:]


def pupils(rng, rows, count, dropped=0):
    """Each is in one school, has one sex and one age, and sits tests of several kinds."""
    pupil = np.append(np.arange(count), rng.integers(count, size=rows - count))
    school, sex, age = (rng.integers(size, size=count)[pupil] for size in (6, 2, 9))
    levels = pupil, rng.integers(5, size=rows), school, sex
    parts = [indicators(own, dropped) for own in levels]
    return sparse.hstack([*parts, sparse.csc_array(age[:, None] + 1.0)], format="csc")


def outcomes(loss, X, rng):
    scores = X @ rng.normal(size=(X.shape[1], 3))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    classes = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    times = rng.exponential(np.exp(-scores[:, 0]))
    return {
        "squared": scores[:, 0] + rng.normal(size=len(scores)),
        "logistic": classes == 0,
        "multinomial": classes,
        "poisson": rng.poisson(np.exp(scores[:, 0] / 2)),
        "cox": np.column_stack([times, classes > 0]),
    }[loss]
