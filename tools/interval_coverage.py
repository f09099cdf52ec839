"""How often `selection_intervals` covers the truth, beside a plain refit of the lasso's terms.

python tools/interval_coverage.py [tables for each setting]
"""

import sys

import numpy as np

import riata
from riata.support.text import text_table

# Loss, rows, columns, the correlation of neighbouring columns, and the five nonzero coefficients.
SETTINGS = [
    ("squared", 200, 20, 0.5, [1, -1, 0.5, -0.25, 0.1]),
    ("squared", 100, 300, 0.0, [1, -1, 0.5, -0.25, 0.1]),
    ("squared", 100, 300, 0.8, [1, -1, 0.5, -0.25, 0.1]),
    ("logistic", 400, 30, 0.5, [1, -1, 0.5, -0.25, 0.1]),
]


def one_table(seed, loss, rows, columns, correlation, effects):
    """For each of the lasso's terms: whether it is real, and whether each interval covers it."""
    rng = np.random.default_rng(seed)
    X, truth = rng.normal(size=(rows, columns)), np.zeros(columns)
    for j in range(1, columns):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    truth[: 4 * len(effects) : 4] = effects
    y = X @ truth + (rng.normal if loss == "squared" else rng.logistic)(size=rows)
    y = y if loss == "squared" else y > 0
    found = riata.selection_intervals(X, y, loss=loss, seed=seed)
    truth, plain = truth[found.columns], riata.solve(X[:, found.columns], y, 0, loss=loss)
    lower, upper = plain.confidence_intervals().T
    covers = (found.lower <= truth) & (truth <= found.upper), (lower <= truth) & (truth <= upper)
    return np.column_stack([truth != 0, *covers, (found.upper - found.lower) / (upper - lower)])


def main(tables=100):
    lines = [["setting", "real terms", "false terms", "refit: real", "refit: false", "width"]]
    for setting in SETTINGS:
        terms = np.vstack([one_table(seed, *setting) for seed in range(int(tables))])
        real = terms[:, 0] > 0
        shares = [f"{terms[own, k].mean():.0%}" for k in (1, 2) for own in (real, ~real)]
        lines.append([str(setting[:4]), *shares, f"{np.median(terms[:, 3]):.1f}×"])
    print("\n".join(text_table(lines)))


if __name__ == "__main__":
    main(*sys.argv[1:])
