"""What every choice of a solver shares: its limits, and how a batch of lams is begun."""

from riata.design.gram import Gram, held_cost
from riata.solvers.quadratic.problem import (
    Quadratic,
    block_of,
    first_batch,
    predict_coefs,
    repeated,
)
from riata.solvers.quadratic.sweeps.coordinate import lams_at_once
from riata.support.arrays import Floats

# A Gram matrix and its factor are built for at most this many columns: 1 GB together.
MOST_FACTORED = 8000
# Up to this many columns the active-set method is always quick, so nothing is estimated.
ALWAYS_FACTORED = 200
# Conjugate gradients give up here even when nothing else is possible.
MOST_ITERATIONS = 20_000
# Dense columns are often strongly correlated, and then need about this many.
DENSE_ITERATIONS = 150


def begin_batch(
    problem: Quadratic, lams: Floats, starts: Floats, start: Floats, coefs: Floats, done: int
) -> slice:
    """The lams to iterate on next, whose rows of `coefs` are given the best start there is."""
    penalty = problem.penalty
    batch = slice(
        done, done + first_batch(len(lams) - done, lams_at_once(problem.hessian, penalty))
    )
    if len(starts) > 1:
        coefs[batch] = starts[batch]
    elif done > 1:
        coefs[batch] = predict_coefs(lams[:done], coefs[:done], lams[batch], penalty)
    else:
        coefs[batch] = start
    return batch


def expected_after(expected: float, used: int, solved: bool) -> float:
    """The iterations to expect of the next batch, after one that `used` so many."""
    # The next lams are smaller, and so harder; a rough solve says little about how much.
    return max(0.8 * expected, used * (1.5 if solved else 4))


def held_if_quicker(problem: Quadratic) -> Quadratic:
    block, outputs = block_of(problem.hessian)
    if not is_worth_holding(block.product_cost, problem.penalty.size // outputs):
        return problem
    return problem._replace(hessian=repeated(Gram(block.matrix()), outputs))


def is_worth_holding(product_cost: float, size: int) -> bool:
    """Whether products are so much cheaper with the matrix that iterations repay building it."""
    return size <= ALWAYS_FACTORED or (size <= MOST_FACTORED and 2 * held_cost(size) < product_cost)
