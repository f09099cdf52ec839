"""Choosing among candidate models, and the held-out error of that whole choice.

Nothing here sees a row. A scorer fits candidates on some folds and sums their losses on others,
whether it does so from rows in memory or from moments.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from riata.generalization.folds.plans import FoldSet, FoldSplit, Plan
from riata.generalization.tuning.error_curve import ErrorCurve
from riata.support import progress
from riata.support.arrays import Floats
from riata.support.threads import parallel_map


class Tunable(Protocol):
    """A candidate: `lam_count` models of one degree, from the most penalized to the least."""

    @property
    def degree(self) -> int: ...

    @property
    def lam_count(self) -> int: ...


Candidate = TypeVar("Candidate", bound=Tunable)

# For each candidate, the summed weighted loss at each lam on each test fold: (folds, lams). To tune
# by another measure, (folds, 2, lams), with that measure first.
FoldScorer = Callable[[Sequence[Candidate], FoldSplit], list[Floats]]


@dataclass(frozen=True)
class Choice(Generic[Candidate]):
    """One lam of one candidate."""

    candidate: Candidate
    lam_index: int


@dataclass(frozen=True)
class Validation(Generic[Candidate]):
    """What each outer split chose, the mean loss on each tested fold, and the final choice."""

    choices: list[Choice[Candidate]]
    fold_errors: Floats
    final: Choice[Candidate]


class Scoreboard(Generic[Candidate]):
    """Losses of candidates on splits. Each training set is fitted once, and they share threads."""

    def __init__(
        self,
        scorer: FoldScorer[Candidate],
        work: Callable[[Candidate], float],
        fold_weights: Floats,
        negligible: float = 0.0,
    ) -> None:
        """`work` says about how many floating-point operations one fit takes.

        A `negligible` gain in error is no reason for a higher degree.
        """
        self._scorer, self._weights, self._work = scorer, fold_weights, work
        self._negligible = negligible
        self._losses: dict[tuple[Candidate, FoldSet, int], Floats] = {}

    def validate(
        self, candidates: Sequence[Candidate], plan: Plan, rule: str, label: str
    ) -> Validation[Candidate]:
        """Tune inside each outer split, and score the winner on the folds that it never saw."""
        if len(candidates) == 1 and candidates[0].lam_count == 1:
            plan = Plan(plan.outer, ((),) * len(plan.outer), (), plan.final)
        self.score(candidates, itertools.chain(plan.tuning, *plan.inner), label)
        choices = [self.choose(candidates, inner, rule) for inner in plan.inner]
        for winner in dict.fromkeys(choice.candidate for choice in choices):
            pairs = zip(plan.outer, choices, strict=True)
            self.score([winner], [split for split, c in pairs if c.candidate is winner], label)
        errors = [
            self._losses[choice.candidate, split.train, fold][-1, choice.lam_index]
            / self._weights[fold]
            for split, choice in zip(plan.outer, choices, strict=True)
            for fold in split.test
        ]
        return Validation(choices, np.array(errors), self.choose(candidates, plan.tuning, rule))

    def choose(
        self, candidates: Sequence[Candidate], splits: Sequence[FoldSplit], rule: str
    ) -> Choice[Candidate]:
        """The best candidate of the lowest degree that is within a standard error of the best.

        Higher degrees win by luck too often, and then extrapolate badly.
        """
        if not splits:
            return Choice(candidates[0], 0)
        curves = [(candidate, self.curve(candidate, splits)) for candidate in candidates]
        curves.sort(key=lambda pair: pair[1].error.min())
        ceiling = curves[0][1].ceiling + self._negligible
        close = [pair for pair in curves if pair[1].error.min() <= ceiling]
        candidate, curve = min(close, key=lambda pair: pair[0].degree)
        return Choice(candidate, curve.index(rule))

    def curve(self, candidate: Candidate, splits: Sequence[FoldSplit]) -> ErrorCurve:
        """The pooled error of a candidate that has been scored on these splits."""
        tests = [(split.train, fold) for split in splits for fold in split.test]
        weights = self._weights[[fold for _, fold in tests]]
        losses = np.array([self._losses[candidate, train, fold][0] for train, fold in tests])
        return ErrorCurve.of(losses / weights[:, None], weights)

    def join(
        self, parts: Sequence[Candidate], whole: Candidate, splits: Sequence[FoldSplit]
    ) -> None:
        """Score a candidate whose lams are those of some scored `parts`, one after another."""
        for split in splits:
            for fold in split.test:
                losses = [self._losses[part, split.train, fold] for part in parts]
                self._losses[whole, split.train, fold] = np.concatenate(losses, axis=1)

    def score(
        self, candidates: Sequence[Candidate], splits: Iterable[FoldSplit], label: str
    ) -> None:
        """Fit and score whatever has not been scored yet. Without a `label`, quietly."""
        tests: dict[FoldSet, set[int]] = {}
        for split in splits:
            tests.setdefault(split.train, set()).update(split.test)
        tasks = []
        for train, folds in tests.items():
            due = [c for c in candidates if any((c, train, f) not in self._losses for f in folds)]
            if due:
                tasks.append((due, FoldSplit(train, tuple(sorted(folds)))))
        done = itertools.count(1)

        def run(task: tuple[list[Candidate], FoldSplit]) -> None:
            due, split = task
            for candidate, losses in zip(due, self._scorer(due, split), strict=True):
                for fold, loss in zip(split.test, losses, strict=True):
                    self._losses[candidate, split.train, fold] = np.atleast_2d(loss)
            if label:
                progress.report(label, next(done), len(tasks))

        parallel_map(run, tasks, max(map(self._work, candidates)) * len(tasks))
