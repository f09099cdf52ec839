"""celer, whose squared-loss objective is Riata's."""

from celer import celer_path

from benchmarks import peers
from benchmarks.problem import Answer


def path(problem, tolerance=None):
    peers.require_no_box(problem)
    peers.require(problem.l1_ratio > 0 and not problem.intercept)
    columns = problem.by_columns
    lams = problem.lams.astype(columns.dtype)
    options = {"alphas": lams, "l1_ratio": problem.l1_ratio, "positive": problem.positive}
    if tolerance:
        options |= {"tol": tolerance, "max_iter": 1000}

    def call():
        return celer_path(*peers.unweighted(problem, columns, problem.y), "lasso", **options)

    return call, lambda fits: Answer.of(fits[1].T)
