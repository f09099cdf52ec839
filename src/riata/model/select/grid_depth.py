"""Scoring dear grids a stretch at a time, and going no further where the error is plainly worse.

Far below the best lam thousands of coefficients fit noise, and those lams take nearly all the time.
Whatever is left out must look worse with any one fold ignored, so that no fold can spare its own
held-out split a bad choice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from riata.engine.grid import SATURATED
from riata.generalization.folds.plans import FoldSplit
from riata.generalization.tuning.error_curve import ErrorCurve
from riata.generalization.tuning.nested import Scoreboard
from riata.model.select.learner import Candidate

# Lams in the first stretch; in each later one; and in one that is already past the best.
_FIRST, _FURTHER, _PAST = 9, 4, 2
# A smaller share of the error is no climb.
_CLIMB = 1e-3
# With room to spare, since another penalty on all the rows may get further.
_NEARLY_SATURATED = 10 * SATURATED


@dataclass
class GridDepth:
    board: Scoreboard[Candidate]
    splits: Sequence[FoldSplit]
    label: str

    def separates(self, ridge: Candidate) -> bool:
        """Whether its last lam leaves hardly any error on rows that it was fitted to."""
        first = self.splits[0]
        seen = FoldSplit(first.train, tuple(sorted(first.train)))
        self.board.score([ridge], [first, seen], "")
        errors = self.board.curve(ridge, [seen]).error
        return bool(errors[-1] < _NEARLY_SATURATED * errors[0])

    def cut(self, candidates: list[Candidate], ridge: Candidate) -> list[Candidate]:
        """With shorter grids, where that is safe.

        The small difference of two columns may tell much, but only under a slight penalty, after
        the error has first climbed. So `ridge`, which is cheap, goes all the way on one split.
        """
        self.board.score([ridge], self.splits[:1], "")
        errors = self.board.curve(ridge, self.splits[:1]).error
        falling = errors[: errors.argmin() + 1]
        if (falling > (1 + _CLIMB) * np.minimum.accumulate(falling)).any():
            return candidates
        return [self._until_risen(each, errors.min()) for each in candidates]

    def contenders(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that a held-out split might choose."""
        beaten = np.ones(len(candidates), np.bool_)
        for curves in zip(*map(self._without_each_fold, candidates), strict=True):
            beaten &= np.array([c.error.min() for c in curves]) > min(c.ceiling for c in curves)
        return [each for each, out in zip(candidates, beaten, strict=True) if not out]

    def _until_risen(self, whole: Candidate, to_match: float) -> Candidate:
        """It also goes on until it comes near `to_match` on the first split."""
        assert whole.lams is not None
        board, splits = self.board, self.splits
        parts, done, step = list[Candidate](), 0, _FIRST
        while True:
            parts.append(replace(whole, lams=whole.lams[done : done + step]))
            board.score(parts[-1:], splits, self.label)
            done += step
            ended = done >= whole.lam_count
            so_far = replace(whole, lams=whole.lams[:done], room_to_grow=whole.room_to_grow * ended)
            board.join(parts, so_far, splits)
            curve = board.curve(so_far, splits)
            errors, behind = curve.error, board.curve(so_far, splits[:1]).error.min() - to_match
            risen = all(each.has_risen for each in self._without_each_fold(so_far))
            matched = errors.min() + behind <= curve.ceiling
            if ended or (risen and matched):
                return so_far
            step = _FURTHER if errors[-1] <= errors.min() * (1 + _CLIMB) else _PAST

    def _without_each_fold(self, candidate: Candidate) -> Iterator[ErrorCurve]:
        for split in self.splits:
            yield self.board.curve(candidate, [each for each in self.splits if each is not split])
