"""The shapes that the automatic model may take, each fitted to one set of training folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from riata.generalization.folds.plans import FoldSet, FoldSplit, each_in_turn
from riata.model.prepare.data import PreparedData, TableRows, deviances, within_folds
from riata.model.schema.formula import bounded
from riata.model.select.smooth.layout import Locator, key_of
from riata.model.select.smooth.local_model import LocalModel, summed
from riata.model.select.smooth.pairs import PairFinder
from riata.model.select.smooth.parts import CONSTANT, Input, Part, PartKind, pair_part
from riata.model.select.smooth.variances import (
    Learnt,
    SmoothFit,
    SmoothRows,
    VarianceLearner,
)
from riata.model.select.wild_targets import wild_errors
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices

# Inside a training set, shapes are compared on this many sets of folds, each left out in turn.
_INNER_SETS = 3
# A curve or a pair starts at this share of a straight part's variance.
_FIRST_SHARE = 0.3
_PAIR_ROUNDS, _MOST_PAIRS = 3, 16
# Pairs stop being added once there are this many coefficients, whose cube is a fit's cost.
_MOST_COEFFICIENTS = 1300
# What learning a part gains on its own training rows by chance, in rows' worth of error.
_LUCK = {PartKind.CURVE: 1.0, PartKind.PAIR: 6.0}
# Marginal likelihood takes rows as independent. Where they are not, these multiples of its
# penalties are tried on the folds.
_STIFFENINGS = (1.0, 4.0, 16.0, 64.0)


class Form(IntEnum):
    LINE = 0
    CURVES = 1
    PAIRS = 2


class Shape(NamedTuple):
    """Shapes sort from the simplest. With `linked`, effects multiply."""

    form: Form
    linked: bool

    @property
    def name(self) -> str:
        return ("a line", "curves", "curves and pairs")[
            self.form
        ] + " with a log link" * self.linked


LINE = Shape(Form.LINE, False)


@dataclass(frozen=True)
class Trained:
    """Each shape's fit, and its mean error on folds that its coefficients did not see.

    `limits` are the least and greatest value of each number in the training rows, and `ceiling`
    the greatest target.
    """

    fits: dict[Shape, SmoothFit]
    errors: dict[Shape, Floats]
    error_weights: Floats
    limits: tuple[Floats, Floats]
    ceiling: float


@dataclass
class ShapeFitter:
    """For the `rows` of `data`, which are all of them or a sample. Threads may share it.

    Attributes:
        link: The loss whose log link may predict a numeric target better.
        named_pairs: These are always used; None: they are sought.
    """

    data: PreparedData
    rows: TableRows
    inputs: Sequence[Input]
    link: Loss | None
    named_pairs: Sequence[tuple[int, int]] | None

    def __post_init__(self) -> None:
        rows, numbers = self.rows, self.data.usable.variables.numbers
        self.fills = np.array([number.mean for number in numbers])
        self._locator = Locator(self.inputs, self.fills, rows.predictors)
        offset = np.zeros(len(rows.y)) if rows.offset is None else rows.offset
        targets = np.ascontiguousarray(self.data.target.encode(rows.y).T)
        self._rows = SmoothRows(self._locator, targets, rows.weights, offset)
        self._finder = PairFinder(self._locator)

    def loss_of(self, shape: Shape) -> Loss:
        return self.link if shape.linked and self.link else self.data.target.objective

    def train(self, folds: FoldSet, only: Shape | None = None) -> Trained:
        """Nothing here sees the target outside these folds."""
        order, in_time = sorted(folds), self.data.roles.time is not None
        splits = each_in_turn(folds, -(-len(folds) // _INNER_SETS))
        sets = [split.test for split in splits] or [tuple(order)]
        if in_time and len(order) > 1:  # The earlier half, and then each later set from its past.
            later = np.array_split(order[len(order) // 2 :], min(_INNER_SETS, len(order) // 2))
            sets = [tuple(order[: len(order) // 2]), *(tuple(part.tolist()) for part in later)]
            splits = tuple(
                FoldSplit(frozenset(sum(sets[:k], ())), sets[k]) for k in range(1, len(sets))
            )
        groups, members = [self.members(each) for each in sets], self.members(order)
        limits, ceiling = self.limits(members), float(self.rows.y[members].max())
        judged = _InnerJudge(self, sets, splits, ceiling)
        fits, errors, steady = {}, {}, None
        for linked in (False, True)[: 1 + bool(self.link)] if only is None else (only.linked,):
            loss = self.loss_of(Shape(Form.LINE, linked))
            known = None if self.data.target.is_amount else 1 / self.data.mean_count
            if not loss.sums_over_rows:  # Within folds it does sum over the sets, as it must.
                loss = loss.on(within_folds(self.rows[np.concatenate(groups)]))
            learner = VarianceLearner(self._rows, loss, groups, known, steady)
            steady = learner.steady
            last = Form.PAIRS if only is None else only.form
            for form, learnt in self._grow(learner, linked, last):
                shape = Shape(form, linked)
                fits[shape], errors[shape] = judged.assess(
                    shape, learnt.fit, *learner.by_group(learnt)
                )
        return Trained(fits, errors, judged.weights, limits, ceiling)

    def errors(self, shape: Shape, fit: SmoothFit, test: "TestRows", ceiling: float) -> Floats:
        """The mean error on each of the test folds, less what wild targets add to it."""
        rows = test.rows
        locator = test.plain if shape == LINE else test.clipped
        scores = fit.layout.cells(locator).times(fit.values())
        if rows.offset is not None:
            scores += rows.offset
        if shape.linked:
            scores = self.loss_of(shape).mean(scores)
        scores = bounded(scores, least_prediction(self.data), ceiling if shape.linked else None)
        losses = (deviances(self.data.target, rows, scores) - test.wild) * rows.weights
        return np.asarray(np.bincount(test.places, losses, len(test.weights)) / test.weights)

    def test_rows(self, folds: Sequence[int], limits: tuple[Floats, Floats]) -> "TestRows":
        """Curves are level beyond the training rows, so they see the numbers within `limits`."""
        rows = self.rows[self.members(folds)]
        places, numbers = np.searchsorted(folds, rows.folds), rows.predictors.numbers.clip(*limits)
        plain = clipped = Locator(self.inputs, self.fills, rows.predictors)
        if not np.array_equal(numbers, rows.predictors.numbers, equal_nan=True):
            clipped = Locator(self.inputs, self.fills, replace(rows.predictors, numbers=numbers))
            if len(self.inputs) == 1 and self.data.roles.time is None:
                # A calibration is used between its standards, but its two end rows would decide.
                inside = (numbers == rows.predictors.numbers)[:, 0] | np.isnan(numbers[:, 0])
                rows = replace(rows, weights=rows.weights * inside)
        weights = np.maximum(np.bincount(places, rows.weights, len(folds)), 1e-300)
        return TestRows(rows, plain, clipped, places, weights, wild_errors(self.data, rows))

    def members(self, folds: Sequence[int] | FoldSet) -> Indices:
        return np.flatnonzero(np.isin(self.rows.folds, list(folds)))

    def limits(self, members: Indices) -> tuple[Floats, Floats]:
        numbers = self.rows.predictors.numbers[members]
        low, high = np.fmin.reduce(numbers, initial=np.nan), np.fmax.reduce(numbers, initial=np.nan)
        return np.where(np.isnan(low), self.fills, low), np.where(np.isnan(high), self.fills, high)

    def _grow(
        self, learner: VarianceLearner, linked: bool, last: Form
    ) -> list[tuple[Form, Learnt]]:
        """Each form starts from the one before."""
        null, whole = learner.null_fit(CONSTANT)

        def learn(fit: SmoothFit, parts: list[Part], known: list[Floats] | None = None) -> Learnt:
            rough = (PartKind.CURVE, PartKind.PAIR)
            shares = [_FIRST_SHARE if part.kind in rough else 1.0 for part in parts]
            variances = [share * whole / len(self.inputs) for share in shares]
            found = learner.learn(fit.adding(parts, variances), known)
            return found if fit is null else found.pruned(self.named_pairs or ())

        def of_kinds(*kinds: PartKind) -> list[Part]:
            return [part for each in self.inputs for part in each.parts if part.kind in kinds]

        others = PartKind.LEVELS, PartKind.GAP
        line = learnt = learn(
            null, of_kinds(PartKind.STRAIGHT if linked else PartKind.POWER, *others)
        )
        found = [(Form.LINE, line)]
        if last >= Form.CURVES and (curves := of_kinds(PartKind.CURVE)):
            start = line.fit if linked else self._with_straight_parts(line.fit)
            found.append((Form.CURVES, learnt := learn(start, curves)))
        known: set[tuple[int, ...]] = set()
        for _ in range(_PAIR_ROUNDS if last == Form.PAIRS and len(self.inputs) > 1 else 0):
            if not (parts := self._new_pairs(learner, learnt, known)):
                break
            known |= {key_of(part.table) for part in parts}
            learnt = learn(learnt.fit, parts, learnt.hessians)
        paired = any(part.kind == PartKind.PAIR for part in learnt.fit.layout.parts)
        return found + [(Form.PAIRS, learnt)] * paired

    def _with_straight_parts(self, line: SmoothFit) -> SmoothFit:
        """In place of each first power. Any higher ones are left to the curve."""
        parts, kept = list(line.layout.parts), []
        for k, part in enumerate(parts):
            if part.kind != PartKind.POWER:
                kept.append(k)
            elif part is (own := self.inputs[key_of(part.table)[0]].parts)[0]:
                parts[k] = next(each for each in own if each.kind == PartKind.STRAIGHT)
                kept.append(k)
        return replace(line, layout=replace(line.layout, parts=parts)).keeping(kept)

    def _new_pairs(
        self, learner: VarianceLearner, learnt: Learnt, known: set[tuple[int, ...]]
    ) -> list[Part]:
        fit, pairs = learnt.fit, self.named_pairs
        if pairs is not None:
            return [
                pair_part(self.inputs[a], self.inputs[b]) for a, b in pairs if (a, b) not in known
            ]
        strengths = np.zeros(len(self.inputs))
        for part, variance, used in list(
            zip(fit.layout.parts, fit.variances, learnt.freedom, strict=True)
        )[1:]:
            strengths[list(key_of(part.table))] += variance * min(used, 1)
        pulls = fit.contrasts.T @ learner.pulls(learnt.scores)
        pairs = self._finder.find(learner.training, pulls, strengths, known)[
            : _MOST_PAIRS - len(known)
        ]
        parts = [pair_part(self.inputs[a], self.inputs[b]) for a, b in pairs]
        sizes = fit.coefs.size + len(fit.coefs) * np.cumsum([len(part.functions) for part in parts])
        return parts[: np.count_nonzero(sizes <= _MOST_COEFFICIENTS)]


class TestRows(NamedTuple):
    """`places` gives each row's fold among the test folds, whose `weights` follow."""

    rows: TableRows
    plain: Locator
    clipped: Locator
    places: Indices
    weights: Floats
    wild: Floats


class _InnerJudge:
    """Refits a shape without each inner set, from quadratic models, and scores it there."""

    def __init__(
        self,
        fitter: ShapeFitter,
        sets: list[tuple[int, ...]],
        splits: Sequence[FoldSplit],
        ceiling: float,
    ) -> None:
        self._fitter, self._ceiling = fitter, ceiling
        self._training = [
            [k for k, own in enumerate(sets) if own[0] in split.train] for split in splits
        ]
        self._tests = [
            fitter.test_rows(s.test, fitter.limits(fitter.members(s.train))) for s in splits
        ]
        self._rows = max(len(fitter.members(sum(sets, ()))), 1)
        self.weights = np.hstack([[], *(test.weights for test in self._tests)])

    def assess(
        self,
        shape: Shape,
        learnt: SmoothFit,
        by_group: list[LocalModel],
        refit: Callable[[SmoothFit], SmoothFit],
    ) -> tuple[SmoothFit, Floats]:
        """Its fit to all the sets, at the stiffness that does best; and its errors."""
        fitter, roles = self._fitter, self._fitter.data.roles
        models = [summed([by_group[k] for k in own]) for own in self._training]
        tried = []
        for factor in _STIFFENINGS if roles.groups or roles.time else _STIFFENINGS[:1]:
            fit = replace(learnt, variances=learnt.variances / factor)
            pairs = zip(models, self._tests, strict=True)
            errors = [
                fitter.errors(shape, fit.refitted(m), test, self._ceiling) for m, test in pairs
            ]
            tried.append((fit, np.hstack([[], *errors])))
        fit, best = min(tried, key=lambda pair: pair[1] @ self.weights)
        # These folds also set the variances and chose the pairs, which flatters the richer shapes.
        luck = sum(_LUCK.get(part.kind, 0.0) for part in fit.layout.parts) / self._rows
        return refit(fit), best + luck * (best if fitter.data.target.is_amount else 1.0)


def least_prediction(data: PreparedData) -> float | None:
    """An amount that never was negative is never predicted so."""
    return data.target.low if data.target.objective.quadratic and not data.target.offset else None
