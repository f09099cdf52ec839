"""Anderson acceleration for Newton steps that share one approximate Hessian H.

A step solves the quadratic model with linear term c, and its answer β gives the next term,
Hβ + pull(β). Mixing the linear terms, rather than the answers, keeps zeros and bounds exact.
"""

import numpy as np

from riata.objective.penalties.penalty import Penalty
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel

# Rows of each lam's memory, which continues with pairs of past differences.
_USED, _LAST_ERROR, _LAST_PROPOSAL, _WEIGHT, _HISTORY = range(5)


class Anderson:
    def __init__(self, lams: Floats, penalty: Penalty, most_steps: int) -> None:
        self._lams, self._penalty, self._steps, self._follows = lams, penalty, 0, False
        self._memory = np.empty((len(lams), _HISTORY + 2 * most_steps, penalty.size))

    def follow(self, linear: Floats) -> None:
        """Begin after a step with these linear terms, whose errors will then be known."""
        self._memory[:, _USED], self._follows = linear, True

    def next_linear(self, live: Indices, coefs: Floats, pulls: Floats, products: Floats) -> Floats:
        """The linear terms for the lams still `live`, given their β, pull(β) and Hβ."""
        if self._steps == 0 and self._follows:
            self._memory[live, _LAST_ERROR] = products + pulls - self._memory[live, _USED]
        elif self._steps == 0:
            self._memory[live, _LAST_ERROR] = self._penalty.breaches(pulls, coefs, self._lams[live])
        elif self._steps == 1:  # Errors matter only where a coefficient is free to answer them.
            self._memory[live, _WEIGHT] = self._penalty.free_to_move(coefs)
        _mix(live, pulls, products, self._steps, self._memory)
        self._steps += 1
        return products


@kernel
def _mix(live: Indices, pulls: Floats, linear: Floats, steps: int, memories: Floats) -> None:
    """Turn `linear` from Hβ into the mix of past proposals whose errors cancel best."""
    size = linear.shape[1]
    for k in range(len(live)):
        memory, proposal = memories[live[k]], linear[k]
        used, weight = memory[_USED], memory[_WEIGHT]
        last_error, last_proposal = memory[_LAST_ERROR], memory[_LAST_PROPOSAL]
        errors, proposals = memory[_HISTORY::2], memory[_HISTORY + 1 :: 2]
        for j in range(size):
            proposal[j] += pulls[k, j]
            if steps:
                error = proposal[j] - used[j]
                errors[steps - 1, j] = (error - last_error[j]) * weight[j]
                proposals[steps - 1, j] = proposal[j] - last_proposal[j]
                last_error[j] = error
            last_proposal[j] = proposal[j]

        # Gram–Schmidt on the newest difference of errors, with its proposal following along.
        for past in range(steps):
            overlap = 0.0
            for j in range(size):
                overlap += errors[past, j] * errors[steps - 1, j]
            if past < steps - 1:
                for j in range(size):
                    errors[steps - 1, j] -= overlap * errors[past, j]
                    proposals[steps - 1, j] -= overlap * proposals[past, j]
                continue
            moved = 0.0
            for j in range(size):
                moved += weight[j] * proposals[past, j] ** 2
            # A difference that adds no new direction would only magnify noise.
            scale = 1 / np.sqrt(overlap) if overlap > 1e-6 * moved else 0.0
            for j in range(size):
                errors[past, j] *= scale
                proposals[past, j] *= scale
        for past in range(steps):
            overlap = 0.0
            for j in range(size):
                overlap += errors[past, j] * last_error[j]
            for j in range(size):
                proposal[j] -= overlap * proposals[past, j]
        for j in range(size):
            used[j] = proposal[j]
