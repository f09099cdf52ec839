"""The learner for a likelihood on a tall table, which never holds or copies all the rows."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riata.design import Dataset
from riata.engine.fits import PathArrays
from riata.features.expansion import Expansion
from riata.generalization.folds.plans import FoldSet, FoldSplit
from riata.model.prepare.data import PreparedData
from riata.model.select.fold_data import ExpandedCoefs, MomentDesign
from riata.model.select.learner import Candidate, CandidateFit, Learner
from riata.model.select.tall.quadratic_models import (
    QuadraticModels,
    Terms,
    suits_quadratic_models,
)
from riata.support.arrays import Floats

# The rows that give Newton's method its start, and the picture of a path.
_SAMPLED_ROWS = 50_000
_PLAIN_PENALTIES = ("lasso", "ridge", "elastic-net")


class TallLearner(Learner):
    """Whatever does not suit `QuadraticModels` is fitted as on any table."""

    def __init__(self, data: PreparedData) -> None:
        super().__init__(data, "loss")
        self._sample = data.sampled(_SAMPLED_ROWS)
        self._of_sample = Learner(self._sample, "loss")
        self._moments: dict[Expansion, MomentDesign] = {}
        self._models: dict[tuple[Expansion, int], QuadraticModels | None] = {}
        self._finished: dict[tuple[object, ...], CandidateFit] = {}
        self._settling = threading.Lock()

    @property
    def can_resume(self) -> bool:
        return False

    def prepare(self, candidates: Sequence[Candidate]) -> None:
        super().prepare([each for each in candidates if self._models_for(each) is None])

    def grid(self, candidate: Candidate, rough: bool, whole: bool = False) -> Floats:
        if (models := self._models_for(candidate)) is None:
            return super().grid(candidate, rough, whole)
        return models.grid(self._terms(candidate, self._data.plan.outer[0].train))

    def fit(self, candidate: Candidate, folds: FoldSet) -> CandidateFit:
        """A fit at several lams only serves as a picture, so it is the sample's."""
        if (models := self._models_for(candidate)) is None or (lams := candidate.lams) is None:
            return super().fit(candidate, folds)
        if len(lams) > 1:
            stronger = self._of_sample.grid(replace(candidate, lams=None), rough=True)[::3]
            lams = np.append(stronger[stronger > lams[0]], lams)
            return self._of_sample.fit(replace(candidate, lams=lams), folds)
        if (key := (models, candidate.l1_ratio, lams[0], folds)) not in self._finished:
            fits = models.finished(terms := self._terms(candidate, folds), lams[0])
            self._finished[key] = (
                super().fit(candidate, folds) if fits is None else self._as_fit(terms, fits)
            )
        return self._finished[key]

    def score(self, candidates: Sequence[Candidate], split: FoldSplit) -> list[Floats]:
        losses = []
        for candidate in candidates:
            if (models := self._models_for(candidate)) is None or candidate.lams is None:
                losses += super().score([candidate], split)
                continue
            if candidate.lam_count == 1:
                fit = self.fit(candidate, split.train)
            else:
                terms = self._terms(candidate, split.train)
                fit = self._as_fit(terms, models.path(terms, candidate.lams))
            losses.append(models.deviances(fit.expanded(), split.test))
        return losses

    def _models_for(self, candidate: Candidate) -> QuadraticModels | None:
        plain = candidate.penalty in _PLAIN_PENALTIES and candidate.radius is None
        if not plain or not suits_quadratic_models(self._data, candidate.expansion):
            return None
        with self._settling:
            if (key := (candidate.expansion, candidate.degree)) not in self._models:
                self._models[key] = self._settled(replace(candidate, penalty="ridge", l1_ratio=0.0))
            return self._models[key]

    def _settled(self, ridge: Candidate) -> QuadraticModels | None:
        data, expansion, folds = self._data, ridge.expansion, self._data.plan.outer[0].train
        if self._sample is data:
            return None
        if expansion not in self._moments:
            self._moments[expansion] = MomentDesign(data, expansion)

        def weak_fit(lam: float) -> ExpandedCoefs:
            return self._of_sample.fit(replace(ridge, lams=np.array([lam])), folds).expanded()

        models = QuadraticModels(data, expansion, self._moments[expansion].moments)
        terms = self._terms(ridge, folds)
        if not terms.encoding.width or not models.settle(terms, weak_fit):
            return None
        splits = ((self._terms(ridge, split.train), split.test) for split in data.plan.tuning)
        return models if models.can_tune(splits) else None

    def _terms(self, candidate: Candidate, folds: FoldSet) -> Terms:
        training = self._moments[candidate.expansion].training(folds)
        encoding = self._encoding(candidate, training)
        moments = training.encoded(encoding).fold_moments()
        return Terms(folds, encoding, moments, self.options(candidate, encoding))

    def _as_fit(self, terms: Terms, fits: PathArrays) -> CandidateFit:
        outputs, rows = self._data.target.outputs, int(terms.moments.rows[0])
        dataset = Dataset(rows, terms.encoding.width, outputs, outputs == 1, None, terms.moments)
        return CandidateFit.of(terms.encoding, dataset, fits, terms.options)
