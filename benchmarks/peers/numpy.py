"""XᵀX alone: the least that a direct fit to tall data has to compute."""


def solve(problem):
    X = problem.X
    return lambda: X.T @ X, None


path = lars = sgd = solve
