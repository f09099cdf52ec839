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

# A rival must be better in this share of the folds, so that one wild fold cannot decide.
_FOLDS_TO_WIN = 0.7
# Between rivals, the later and more elaborate one is preferred only if it is this much better.
_WORTH_HAVING = 1.1
# Gains below this share of the mean's error are the last trace of a penalty on noiseless data.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Rival:
    """Another model's mean loss on each held-out fold."""

    fold_errors: Floats
    richer: bool


@dataclass(frozen=True)
class Judgement:
    """The label, and for a model that was beaten, by which rival and in how many folds."""

    label: Label
    winner: int | None = None
    folds_won: int = 0


def judge(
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
    winners = [
        i
        for i, error in enumerate(errors)
        if ours > margin * error + _NEGLIGIBLE * errors[0]
        and wins[i] >= _FOLDS_TO_WIN * len(fold_errors) - 1e-9
    ]
    if winners and errors[0] > 0:
        deciding = [i for i in winners if not rivals[i].richer] or winners
        lowest = min(errors[i] for i in deciding)
        winner = next(i for i in deciding if errors[i] <= _WORTH_HAVING * lowest)
        return Judgement("underfit" if rivals[winner].richer else "overfit", winner, wins[winner])
    # Fitting noise gains about 1/n by luck.
    return Judgement("good" if ours < (1 - 2 / independent) * errors[0] else "no signal")
