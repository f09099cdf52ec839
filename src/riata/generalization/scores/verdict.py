"""Whether a model is too simple, too flexible, no better than the mean, or good.

A gap between training and held-out error proves little. The test here is whether some rival
model does clearly better on the same held-out folds; the rival is then the remedy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riata.support.arrays import Floats

Label = Literal["underfit", "good", "overfit", "no signal"]

# A rival must be better in this share of the folds.
_FOLDS_TO_WIN = 0.7
# Between rivals, the later and more elaborate one is preferred only if it is this much better.
WORTH_HAVING = 1.1
# On pure noise, n·log(the mean's error / a tuned model's) exceeds this in under 5% of samples.
_LUCK = 4.0
# On pure noise a sound model seldom has this many times the error of the mean.
_FAR_WORSE = 1.5
# Gains below this share of the mean's error are the last trace of a penalty on noiseless data.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Rival:
    """Another model's mean loss on each held-out fold. Only an `eligible` one can win."""

    fold_errors: Floats
    richer: bool
    eligible: bool = True


@dataclass(frozen=True)
class Judgement:
    """The label, and for a model that was beaten, by which rival."""

    label: Label
    winner: int | None = None


def compare(
    fold_errors: Floats,
    rivals: Sequence[Rival],
    fold_weights: Floats,
    *,
    rows: int,
    independent: int,
) -> Judgement:
    """Compare a model with its rivals, which are in order of simplicity, the mean first.

    `rows` were held out, of which about `independent` are unrelated to each other.
    """
    if not len(fold_errors):
        return Judgement("no signal")
    shares = fold_weights / fold_weights.sum()
    ours = float(shares @ fold_errors)
    errors = [float(shares @ rival.fold_errors) for rival in rivals]
    wins = [int(np.count_nonzero(rival.fold_errors < fold_errors)) for rival in rivals]
    margin = 1.1 + 20 / rows  # 10% to matter, and more where few rows make errors noisy.

    def is_clear(rival: Rival) -> bool:
        # The margin must hold without the fold that favours it most: one can be wild by chance.
        excess = shares * (fold_errors - margin * rival.fold_errors)
        steady = excess.sum() - max(excess.max(), 0) if len(excess) > 2 else excess.sum()
        return bool(steady > _NEGLIGIBLE * errors[0])

    winners = [
        i
        for i, rival in enumerate(rivals)
        if rival.eligible and is_clear(rival) and wins[i] >= _FOLDS_TO_WIN * len(shares) - 1e-9
    ]
    if winners and errors[0] > 0:
        deciding = [i for i in winners if not rivals[i].richer] or winners
        lowest = min(errors[i] for i in deciding)
        winner = next(i for i in deciding if errors[i] <= WORTH_HAVING * lowest)
        return Judgement("underfit" if rivals[winner].richer else "overfit", winner)
    if 0 < max(margin, _FAR_WORSE) * errors[0] < ours:  # Even if only a few rows are to blame.
        return Judgement("overfit", 0)
    return Judgement("good" if ours < np.exp(-_LUCK / independent) * errors[0] else "no signal")
