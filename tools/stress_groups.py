"""Run seeded problems with groups or joint selection, checked by independent code.

Usage: python tools/stress_groups.py [FIRST_SEED] [STOP_SEED]. The tests keep a quick slice of this.
"""

import sys
from pathlib import Path

import riata

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from group_optimality import group_violation
from group_problems import random_problem

# The larger ones have enough active columns for conjugate gradients.
SHAPES = (60, 8), (150, 25), (30, 60), (40, 700), (150, 400), (600, 300)
# The check is in float64, on uncentred scores, so it has rounding error of its own.
TOLERANCE = 1.1e-6


def main(first=0, stop=2000):
    failures = 0
    for seed in range(first, stop):
        X, y, options = random_problem(seed, SHAPES)
        path = riata.path(X, y, **options)
        fits = [*path[::33], riata.solve(X, y, path.lams[-1], **options)]
        worst = max(group_violation(X, y, fit, **options) for fit in fits)
        if not (path.converged and worst <= TOLERANCE):
            failures += 1
            print(seed, options["loss"], X.shape, f"violation {worst:.2g}", flush=True)
    print(f"{failures} of {stop - first:,} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
