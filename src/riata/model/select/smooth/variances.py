"""How large each part of a smooth model is, learnt from training rows by marginal likelihood.

A part's coefficients are taken as draws from N(0, τ), which makes its ridge penalty φ/τ, for the
dispersion φ. MacKay's update is τ ← ‖β‖² / (the degrees of freedom that the part uses). Under any
loss but the squared it is applied to the quadratic model at the current fit.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.design.tabled import Cells
from riata.model.select.smooth.bending import Bending, bending
from riata.model.select.smooth.layout import Layout, Locator, key_of
from riata.model.select.smooth.local_model import LocalModel, summed
from riata.model.select.smooth.parts import Part, PartKind
from riata.model.select.smooth.steady import SteadyHessians, is_steady
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices
from riata.support.threads import checkpoint

# Each variance leans toward the geometric mean of its kind, as if by so many degrees of freedom.
_POOLING = 1.5
# Stopping well short of the likelihood's maximum costs less time, and predicts a little better.
_UPDATES = 3
# Under other losses: the most passes, and the fall in the objective below which they end.
_PASSES, _SETTLED = 6, 5e-3
# Their quadratic model holds only nearby, so a variance grows at most tenfold at once, and stays
# below one that would already decide any class.
_GROWTH, _LARGEST_VARIANCE = 10.0, 30.0
# A part is dropped if it uses fewer degrees of freedom than this; a curve or pair also if it is no
# stronger than this many times what noise would make it. That keeps the model readable.
_IDLE, _WANTED = 0.1, 0.3
# A function of a curve or pair that uses fewer than this changes nothing but the time taken.
_FAINT = 0.05


class SmoothRows(NamedTuple):
    """`targets` is (outputs, rows)."""

    locator: Locator
    targets: Floats
    weights: Floats
    offset: Floats


@dataclass(frozen=True)
class SmoothFit:
    """`coefs` has a row for each contrast of the outputs. A part's penalty is φ / its variance."""

    layout: Layout
    variances: Floats
    dispersion: float
    coefs: Floats
    contrasts: Floats  # (outputs, contrasts), orthonormal

    @property
    def penalties(self) -> Floats:
        """For each function."""
        return (self.dispersion / self.variances)[self.layout.owners]

    def values(self) -> Floats:
        """(outputs, cells)."""
        return self.layout.in_cells(self.contrasts @ self.coefs)

    def refitted(self, local: LocalModel) -> "SmoothFit":
        """To other rows, at the same penalties."""
        coefs = local.solve(np.tile(self.penalties, len(self.coefs)), self.layout.levels, False)[0]
        return replace(self, coefs=coefs.reshape(self.coefs.shape))

    def keeping(self, kept: list[int]) -> "SmoothFit":
        layout = Layout([self.layout.parts[k] for k in kept])
        coefs = self.coefs[:, np.isin(self.layout.owners, kept)]
        return replace(self, layout=layout, variances=self.variances[kept], coefs=coefs)

    def adding(self, parts: Sequence[Part], variances: Sequence[float]) -> "SmoothFit":
        layout = Layout([*self.layout.parts, *parts])
        coefs = np.pad(self.coefs, ((0, 0), (0, len(layout.owners) - self.coefs.shape[1])))
        return replace(
            self, layout=layout, variances=np.append(self.variances, variances), coefs=coefs
        )


class Learnt(NamedTuple):
    """With the training rows' scores, and the degrees of freedom that each function uses.

    `hessians` has each group's, if the loss is steady.
    """

    fit: SmoothFit
    hessians: list[Floats] | None
    scores: Floats
    used: Floats

    @property
    def freedom(self) -> Floats:
        """Of each part."""
        return np.bincount(self.fit.layout.owners, self.used).astype(np.float64)

    def pruned(self, needed: Collection[tuple[int, ...]]) -> "Learnt":
        """Without idle parts, unless their tables are `needed`, and without faint functions."""
        fit, owners = self.fit, self.fit.layout.owners
        # Σ β²/var β, which for a part that is only noise is about its degrees of freedom.
        doubt = fit.variances[owners] * np.maximum(1 - self.used / len(fit.coefs), 1e-9)
        strength = np.bincount(owners, (fit.coefs**2).sum(axis=0) / doubt)
        parts, kept, columns = [], [], []
        for k, (part, freedom) in enumerate(zip(fit.layout.parts, self.freedom, strict=True)):
            own, rough = np.flatnonzero(owners == k), part.kind in (PartKind.CURVE, PartKind.PAIR)
            wanted = freedom > _IDLE and (not rough or strength[k] > _WANTED * freedom)
            if not (wanted or k == 0 or key_of(part.table) in needed):
                continue
            if rough and not (clear := self.used[own] >= min(_FAINT, self.used[own].max())).all():
                part, own = replace(part, functions=part.functions[clear]), own[clear]
            parts.append(part)
            kept.append(k)
            columns.append(own)
        functions, hessians = np.concatenate(columns), self.hessians
        if hessians is not None and len(functions) < len(owners):
            hessians = [each.take(functions, 0).take(functions, 1) for each in hessians]
        fit = replace(
            fit, layout=Layout(parts), variances=fit.variances[kept], coefs=fit.coefs[:, functions]
        )
        return Learnt(fit, hessians, self.scores, self.used[functions])


@dataclass
class VarianceLearner:
    """`groups` are the training rows, in sets that can be left out one at a time."""

    rows: SmoothRows
    loss: Loss
    groups: list[Indices]
    dispersion: float | None  # None: to be estimated
    steady: SteadyHessians | None = None  # of an earlier learner with the same groups

    def __post_init__(self) -> None:
        self.training = np.concatenate(self.groups)
        rows, own = self.rows, self.training
        self.targets, self.weights, self.offset = (
            rows.targets[:, own],
            rows.weights[own],
            rows.offset[own],
        )
        ends = np.cumsum([0, *map(len, self.groups)]).tolist()
        self.spans = list(map(slice, ends, ends[1:]))
        self.steady = self.steady or SteadyHessians(self.weights, self.spans)
        self._is_steady = is_steady(self.loss)
        self._is_unitless = self.loss.least_mean > -np.inf  # Scores are logarithms.

    def null_fit(self, constant: Part) -> tuple[SmoothFit, float]:
        """With no parts but the constant; and the variance of scores that would explain it all."""
        loss, outputs = self.loss, len(self.targets)
        contrasts = np.ones((1, 1))
        if outputs > 1:  # Adding the same to every class's score changes nothing.
            contrasts = np.linalg.qr(np.eye(outputs)[:, 1:] - 1 / outputs)[0]
        shares = self.weights / self.weights.sum()
        mean = self.targets @ shares
        scores = loss.null_scores(mean) - shares @ self.offset
        if not loss.null_from_mean:
            scores = np.median(self.targets - self.offset, axis=1)
        bend = self._bending(scores[:, None] + self.offset)
        dispersion = self.dispersion or bend.scatter / len(shares) or 1.0
        curvature = bend.curvature.diagonal() @ shares
        fit = SmoothFit(
            Layout([constant]),
            np.array([np.inf]),
            dispersion,
            (scores @ contrasts)[:, None],
            contrasts,
        )
        return fit, min(dispersion / float(curvature.mean()), 4.0 if self._is_unitless else np.inf)

    def learn(self, fit: SmoothFit, known: list[Floats] | None = None) -> Learnt:
        """Any `known` Hessians are of the same fit without its last tables."""
        layout, hessians, hessian = fit.layout, None, None
        cells = layout.cells(self.rows.locator).take(self.training)
        scores, quadratic = cells.times(fit.values()) + self.offset, self.loss.quadratic
        if self._is_steady and (steady := self.steady):
            hessians = steady.extended(known, layout, cells) if known else steady.of(layout, cells)
            hessian = [sum(hessians[1:], hessians[0])]
        for done in range(_PASSES):
            checkpoint()
            bend, whole = self._bending(scores), [slice(None)]
            own = hessian or self._hessians(fit, cells, bend, whole)
            model = self._models(fit, cells, scores, own, whole)[0]
            updates = _UPDATES if quadratic else 2 if done < 2 else 1
            new, used = self._update(fit, model, bend.scatter, updates)
            fit, scores, gain = self._step(fit, new, cells, scores)
            if quadratic or gain < _SETTLED:
                break
        return Learnt(fit, hessians, scores, used)

    def by_group(self, learnt: Learnt) -> tuple[list[LocalModel], Callable[[SmoothFit], SmoothFit]]:
        """Each group's loss; and what refits to them all, given the fit with other variances."""
        cells = learnt.fit.layout.cells(self.rows.locator).take(self.training)
        scores = cells.times(learnt.fit.values()) + self.offset
        hessians = learnt.hessians or self._hessians(
            learnt.fit, cells, self._bending(scores), self.spans
        )
        around = self._models(learnt.fit, cells, scores, hessians, self.spans)
        if self.loss.quadratic:
            return around, partial(SmoothFit.refitted, local=summed(around))
        return around, lambda fit: self._step(fit, fit.refitted(summed(around)), cells, scores)[0]

    def pulls(self, scores: Floats) -> Floats:
        return self.loss.pull(self.targets, scores.copy()) * self.weights

    def _bending(self, scores: Floats) -> Bending:
        return bending(self.loss, self.targets, scores, self.weights)

    def _hessians(
        self, fit: SmoothFit, cells: Cells, bend: Bending, spans: list[slice]
    ) -> list[Floats]:
        layout, contrasts, found = fit.layout, fit.contrasts, []
        count, sides = len(layout.owners), contrasts.shape[1]
        times = bend.curvature.product(self.weights)
        curvatures = [
            contrasts.T @ times(np.repeat(side[:, None], len(self.weights), 1))
            for side in contrasts.T
        ]
        pairs = np.transpose(np.tril_indices(sides))
        for span in spans:
            hessian = np.empty((sides, count, sides, count))
            weights = np.array([curvatures[a][b, span] for a, b in pairs])
            for (a, b), gram in zip(
                pairs, cells.take(span).grams(weights, layout.size), strict=True
            ):
                hessian[a, :, b] = hessian[b, :, a] = layout.among_functions(gram)
            found.append(hessian.reshape(sides * count, -1))
        return found

    def _models(
        self,
        fit: SmoothFit,
        cells: Cells,
        scores: Floats,
        hessians: list[Floats],
        spans: list[slice],
    ) -> list[LocalModel]:
        layout, pulls, found = fit.layout, fit.contrasts.T @ self.pulls(scores), []
        for span, hessian in zip(spans, hessians, strict=True):
            pull = layout.in_functions(cells.take(span).correlate(pulls[:, span], layout.size).T).T
            found.append(LocalModel(hessian, hessian @ fit.coefs.ravel() + pull.ravel()))
        return found

    def _update(
        self, fit: SmoothFit, whole: LocalModel, scatter: float, updates: int
    ) -> tuple[SmoothFit, Floats]:
        start, owners, sides = fit.coefs.ravel(), fit.layout.owners, len(fit.coefs)
        pull, kinds = (
            whole.linear - whole.hessian @ start,
            np.array([part.kind for part in fit.layout.parts]),
        )
        for _ in range(updates):
            penalties = np.tile(fit.penalties, sides)
            coefs, used = whole.solve(penalties, fit.layout.levels, True)
            freedom, sizes = (
                np.bincount(np.tile(owners, sides), each) for each in (used.clip(1e-9), coefs**2)
            )
            logs = np.bincount(kinds, freedom * np.log(sizes / freedom + 1e-300))
            typical = np.exp(logs[kinds] / np.bincount(kinds, freedom)[kinds])
            variances = (sizes + _POOLING * typical) / (freedom + _POOLING)
            variances = variances.clip(
                fit.variances / 100,
                fit.variances * 100
                if self.loss.quadratic
                else np.minimum(
                    fit.variances * _GROWTH, _LARGEST_VARIANCE if self._is_unitless else np.inf
                ),
            )
            variances[0] = np.inf
            dispersion, step = fit.dispersion, coefs - start
            if self.dispersion is None:
                left = (
                    scatter - float(step @ (2 * pull - whole.hessian @ step)) * self.loss.quadratic
                )
                dispersion = max(left, 1e-10 * scatter, 1e-300) / max(
                    len(self.weights) - freedom.sum(), 1
                )
            fit = replace(fit, variances=variances, dispersion=dispersion)
        return fit.refitted(whole), used.reshape(sides, -1).sum(axis=0)

    def _step(
        self, old: SmoothFit, new: SmoothFit, cells: Cells, scores: Floats
    ) -> tuple[SmoothFit, Floats, float]:
        """Halved until the objective falls. Also the new scores, and the share by which it fell."""

        def objective(coefs: Floats, scores: Floats) -> float:
            return float(
                self.loss.deviance(self.targets, scores) @ self.weights
                + (coefs**2 @ new.penalties).sum()
            )

        change, before = cells.times(new.values() - old.values()), objective(old.coefs, scores)
        for share in 0.5 ** np.arange(12):
            coefs = old.coefs + share * (new.coefs - old.coefs)
            if (after := objective(coefs, scores + share * change)) <= before:
                break
        return replace(new, coefs=coefs), scores + share * change, (before - after) / (before or 1)
