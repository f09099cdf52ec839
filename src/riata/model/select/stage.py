"""The third stage of `fit`."""

from dataclasses import dataclass, replace

import numpy as np

from riata.generalization.folds.plans import FoldSet, FoldSplit
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.prepare.folds import plan_in_words
from riata.model.select.linear import LinearChoice, choose_linear
from riata.model.select.linear_score import LinearScore
from riata.model.select.search import Search
from riata.model.select.smooth.automatic import ShapeChoice, choose_shape, nearest
from riata.model.select.smooth.final import CertifiedFit, as_score, certified_fit
from riata.model.select.smooth.shapes import LINE, Shape, least_prediction
from riata.support.arrays import Floats

# After a Newton step that gains this share of the loss, the next would gain about its square.
_NEAR = 3e-3


@dataclass(frozen=True)
class Selection:
    """The final model; and for each held-out split, the one that was chosen without seeing it.

    Attributes:
        fit: How the final model was fitted: as a linear model, or as smooth curves and pairs.
        shapes: The automatic model's comparison of shapes, if there was one.
    """

    data: PreparedData
    final: LinearScore
    outer: list[LinearScore]
    fit: LinearChoice | CertifiedFit
    shapes: ShapeChoice | None

    def heldout_scores(self) -> Floats:
        """For each of the held rows, from the model that never saw it; NaN if there is none."""
        rows = self.data.held
        scores = np.full((len(rows.y), self.data.target.outputs), np.nan)
        for split, score in zip(self.data.plan.outer, self.outer, strict=True):
            own = np.flatnonzero(np.isin(rows.folds, split.test))
            scores[own] = score.scores(rows[own])
        return scores


def select(data: PreparedData, options: FitOptions, shapes: ShapeChoice | None = None) -> Selection:
    """`shapes` may spare the automatic model its search, if they were chosen for this data."""
    if not data.target.objective.is_settled:  # One value serves every fold, so they compare.
        data = replace(data, target=data.target.under(Search(data.sampled()).settled_loss(options)))
    found = _selected(data, options, shapes if shapes and shapes.fitter.data is data else None)
    if not data.target.follow_up:
        return found
    data, plan = found.data, found.data.plan
    outer = [
        _centred(s, data, split.train) for s, split in zip(found.outer, plan.outer, strict=True)
    ]
    return replace(found, final=_centred(found.final, data, plan.final), outer=outer)


def _selected(data: PreparedData, options: FitOptions, shapes: ShapeChoice | None) -> Selection:
    shapes = (shapes or choose_shape(data, options)) if options.is_automatic else None
    if shapes is not None and shapes.final != LINE:
        return _smooth(shapes, options)
    linear = choose_linear(data, options)
    least = least_prediction(data) if options.is_automatic else None
    final, *outer = (
        replace(LinearScore.of(fit), least=least) for fit in (linear.final, *linear.outer)
    )
    if shapes is not None and shapes.plan == data.plan:
        for k, (shape, split) in enumerate(zip(shapes.outer, data.plan.outer, strict=True)):
            if shape != LINE:
                outer[k] = _held_out(shapes, shape, split, _held_out_fit(shapes, shape, split))
    return Selection(data, final, outer, linear, shapes)


def _centred(score: LinearScore, data: PreparedData, folds: FoldSet) -> LinearScore:
    """Only ratios of hazards are known, so each is taken against the average training row."""
    rows = data.held[np.isin(data.held.folds, list(folds))]
    level = np.average(score.scores(rows), axis=0, weights=rows.weights)
    return replace(score, intercept=score.intercept - level)


def _smooth(shapes: ShapeChoice, options: FitOptions) -> Selection:
    fitter, plan, trained = shapes.fitter, shapes.plan, shapes.final_fit()
    shape, data = nearest(shapes.final, trained), fitter.data
    fits = [_held_out_fit(shapes, *pair) for pair in zip(shapes.outer, plan.outer, strict=True)]
    start = trained.fits[shape]
    if (refined := fits[0].refined) is not None and refined.layout is start.layout:
        start = refined
    fit = certified_fit(fitter, shape, start, plan.final)
    trained = replace(trained, ceiling=max(trained.ceiling, data.training_rows().y.max().item()))
    final = as_score(fitter, shape, trained, trained.fits[shape].layout, fit.values)
    # This model is level beyond its rows, so a split that chose a line is judged as if that were.
    outer = [
        replace(_held_out(shapes, own, split, found), limits=shapes.trained[split.train].limits)
        for own, split, found in zip(shapes.outer, plan.outer, fits, strict=True)
    ]
    if plan != data.plan:
        tested = int(data.fold_rows[plan.tested].sum())
        words = plan_in_words(plan, tested, data.roles, data.target, options)
        independent = max(
            1, data.independent * tested // int(data.fold_rows[data.plan.tested].sum())
        )
        data = replace(data, plan=plan, validation=words, independent=independent)
    return Selection(data, final, outer, fit, shapes)


def _held_out_fit(shapes: ShapeChoice, shape: Shape, split: FoldSplit) -> CertifiedFit:
    fitter, trained = shapes.fitter, shapes.trained[split.train]
    fit = trained.fits[shape := nearest(shape, trained)]
    if len(fitter.rows.y) < fitter.data.fold_rows.sum():  # Its shape was learnt from a sample.
        return certified_fit(fitter, shape, fit, split.train, _NEAR)
    return CertifiedFit(fit.values(), np.nan, np.nan)


def _held_out(
    shapes: ShapeChoice, shape: Shape, split: FoldSplit, found: CertifiedFit
) -> LinearScore:
    trained = shapes.trained[split.train]
    layout = trained.fits[shape := nearest(shape, trained)].layout
    score = as_score(shapes.fitter, shape, trained, layout, found.values)
    return score if shape == LINE else replace(score, limits=trained.limits)
