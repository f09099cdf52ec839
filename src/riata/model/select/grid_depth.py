"""Scoring a dear grid a stretch at a time, and ending it once the held-out error has risen.

Far below the best lam thousands of coefficients fit noise, and those lams take nearly all the time.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riata.engine.grid import SATURATED
from riata.generalization.folds.plans import FoldSplit
from riata.generalization.tuning.nested import Scoreboard
from riata.model.select.learner import Candidate

# Lams in the first stretch; in each later one; and in one that is already past the best.
_FIRST, _FURTHER, _PAST = 9, 4, 2
# An error that climbs by this share and then falls lower has two dips.
_CLIMB = 1e-3


def as_far_as_pays(
    board: Scoreboard[Candidate],
    lasso: Candidate,
    ridge: Candidate,
    splits: Sequence[FoldSplit],
    label: str,
) -> list[Candidate]:
    """Both, with their grids cut short where that is safe.

    The small difference of two columns may tell much, but only under a slight penalty, after the
    error has first climbed. So ridge, which is the cheaper, goes all the way on one split.
    """
    board.score([ridge], splits[:1], "")
    errors = board.curve(ridge, splits[:1]).error
    falling = errors[: errors.argmin() + 1]
    if (falling > (1 + _CLIMB) * np.minimum.accumulate(falling)).any():
        return [lasso, ridge]
    ridge = _until_risen(board, ridge, splits, np.inf, label)
    return [_until_risen(board, lasso, splits, board.curve(ridge, splits).ceiling, label), ridge]


def _until_risen(
    board: Scoreboard[Candidate],
    whole: Candidate,
    splits: Sequence[FoldSplit],
    to_beat: float,
    label: str,
) -> Candidate:
    """It also goes on while its least error is above `to_beat`."""
    assert whole.lams is not None
    parts, done, step = list[Candidate](), 0, _FIRST
    while True:
        parts.append(replace(whole, lams=whole.lams[done : done + step]))
        board.score(parts[-1:], splits, label)
        done += step
        room = whole.room_to_grow * (done >= whole.lam_count)
        so_far = replace(whole, lams=whole.lams[:done], room_to_grow=room)
        board.join(parts, so_far, splits)
        errors = board.curve(so_far, splits).error
        # No one fold may decide, or it would spare its own held-out split a bad choice.
        risen = errors.min() <= to_beat and all(
            board.curve(so_far, [each for each in splits if each is not split]).has_risen
            for split in splits
        )
        if risen or done >= whole.lam_count or errors[-1] < SATURATED * errors[0]:
            return so_far
        step = _FURTHER if errors[-1] <= errors.min() * (1 + _CLIMB) else _PAST
