"""Fitting candidate models on any set of folds, with the encoding learnt from those folds."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riata.design import Dataset, scaling_of
from riata.engine.degenerate import SLIGHT_RIDGE, constant_fit, fit_fold
from riata.engine.fits import PathArrays
from riata.engine.fitting import as_path
from riata.engine.options import SolveOptions
from riata.engine.results import Solution
from riata.engine.stages import staged_fitter
from riata.features.encoding import Encoding
from riata.features.expansion import Expansion
from riata.generalization.folds.plans import FoldSet, FoldSplit
from riata.model.prepare.data import PreparedData
from riata.model.read.first_pass import WIDEST_MOMENTS
from riata.model.select.fold_data import (
    Design,
    ExpandedCoefs,
    MomentDesign,
    RowDesign,
    StreamedDesign,
    Training,
)
from riata.model.select.level_design import LevelDesign, suits_level_design
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError
from riata.support.memory import physical_memory

# Rows that are fitted from memory get this share of it, as each fold takes copies of them.
_MEMORY_SHARE = 1 / 8
# Newton's method spends most of its time on the last lams, where powers are nearly dependent. A
# rival's grid stops at this share of a lasso's top, or of a typical curvature for ridge.
_ROUGH_DEPTH = 2e-3
# A path on a table this tall seldom saturates, and fitting one only to find out is dear.
_TALL_SCORES, _TALL_ROWS_PER_TERM, _TALL_ROWS_PER_LEVEL = 10_000, 100, 4


@dataclass(frozen=True, eq=False)
class Candidate:
    """One design and one penalty, at each of `lams` (None: the default grid) or at a radius.

    If the basis is `nested`, only the first `degree` terms of each number are used.
    """

    expansion: Expansion
    degree: int
    nested: bool
    penalty: str
    l1_ratio: float
    lams: Floats | None
    radius: float | None = None
    room_to_grow: int = 0  # how many lams may be added to a default grid
    relax: float | None = None  # the relaxed lasso's γ

    @property
    def lam_count(self) -> int:
        return 1 if self.lams is None else len(self.lams)

    @property
    def is_plain(self) -> bool:
        """Whether it is one penalized fit, with no stage before or after."""
        return self.penalty in ("lasso", "ridge", "elastic-net", "group-lasso")

    def at(self, lam_index: int) -> "Candidate":
        return (
            self if self.lams is None else replace(self, lams=self.lams[lam_index : lam_index + 1])
        )


@dataclass(frozen=True)
class CandidateFit:
    """A candidate, fitted at its lams. Terms that are zero at every lam may be left out."""

    encoding: Encoding
    dataset: Dataset
    lams: Floats
    terms: Indices
    coefs: Floats  # (terms, lams, outputs)
    intercepts: Floats  # (lams, outputs)
    solution: Solution | None = None  # of a single lam, where the engine was needed

    @classmethod
    def of(
        cls, encoding: Encoding, dataset: Dataset, fits: PathArrays, options: SolveOptions | None
    ) -> "CandidateFit":
        """Without `options`, the engine was not needed."""
        single = as_path(fits, dataset, options)[0] if options and len(fits.lams) == 1 else None
        terms = np.arange(encoding.width) if fits.support is None else fits.support
        coefs = fits.coefs.transpose(2, 0, 1)
        return cls(encoding, dataset, fits.lams, terms, coefs, fits.intercepts, single)

    def expanded(self) -> ExpandedCoefs:
        flat = self.coefs.reshape(len(self.terms), self.intercepts.size)
        coefs, columns = self.encoding.to_expanded(flat, self.terms)
        return ExpandedCoefs(columns, coefs, self.intercepts)

    def expanded_coefs(self) -> Floats:
        """Of a single lam: (expanded columns, outputs)."""
        fitted = self.expanded()
        coefs = np.zeros((self.encoding.expansion.width, fitted.coefs.shape[1]))
        coefs[fitted.columns] = fitted.coefs
        return coefs

    def effects(self) -> Floats:
        """`coefs`, each times its term's standard deviation."""
        if (sample := self.dataset.sample) is None:
            spreads = np.sqrt(self.dataset.fold_moments().variance[0, self.terms])
        elif len(self.terms):
            shares = sample.row_weights() / sample.row_weights().sum()
            spreads = scaling_of(sample.matrix.take_columns(self.terms), shares, True).spread
        else:
            spreads = np.empty(0)
        effects: Floats = self.coefs * spreads[:, None, None]
        return effects


class Learner:
    """Fits and scores candidates on one table. Threads may share it."""

    def __init__(self, data: PreparedData, metric: str) -> None:
        self._data, self._constraints, self._metric = data, data.constraints, metric
        self._designs: dict[tuple[Expansion, type], Design] = {}
        self._ends: dict[tuple[object, ...], PathArrays] = {}  # of paths that may be resumed
        self._lock = threading.Lock()

    def prepare(self, candidates: Sequence[Candidate]) -> None:
        """Build their designs now, while every thread is free to help."""
        for candidate in candidates:
            self._design(candidate)

    def grid(self, candidate: Candidate, rough: bool, whole: bool = False) -> Floats:
        """The default lams, placed by all the training rows.

        A `rough` grid may end sooner, and a `whole` one goes on even if the path saturates.
        """
        final, loss = self._data.plan.final, self._data.target.objective
        rows, width = self._data.rows, candidate.expansion.width
        tall = (
            rows * self._data.target.outputs > _TALL_SCORES and rows > _TALL_ROWS_PER_TERM * width
        )
        tall |= candidate.expansion.held_sparse and rows > _TALL_ROWS_PER_LEVEL * width
        if not (loss.quadratic or rough or tall or whole):  # Only fitting shows where it saturates.
            return self.fit(replace(candidate, relax=None), final).lams
        training = self._design(candidate).training(final)
        encoding = self._encoding(candidate, training)
        if not encoding.width:
            return np.ones(1)
        options = self.options(candidate, encoding)
        lams = staged_fitter(training.encoded(encoding), options, None).default_lams()
        if loss.quadratic or not rough:
            return lams
        least = _ROUGH_DEPTH * (lams[0] if candidate.l1_ratio else 0.1)
        return lams[: max(2, np.count_nonzero(lams >= least))]

    def options(self, candidate: Candidate, encoding: Encoding) -> SolveOptions:
        """For the engine, short of any relaxation."""
        target, limits = self._data.target, self._constraints.for_terms(encoding)
        options = SolveOptions.checked(
            encoding.width, target.objective, candidate.l1_ratio, *limits
        )
        if candidate.penalty == "group-lasso":
            groups = encoding.expansion.terms.groups[encoding.sources]
            return options.with_groups(groups, True, target.outputs)
        return options.with_stages(None, candidate.penalty == "adaptive")

    def training_data(self, candidate: Candidate) -> tuple[Encoding, Dataset]:
        """The final model's rows, and not only their moments."""
        training = RowDesign(self._data, candidate.expansion).training(self._data.plan.final)
        encoding = self._encoding(candidate, training)
        return encoding, training.encoded(encoding)

    def fit(self, candidate: Candidate, folds: FoldSet) -> CandidateFit:
        """The fit on these folds. Only on the final ones is it an error that none exists."""
        return self._fits([candidate], folds, final=folds == self._data.plan.final)[0]

    def score(self, candidates: Sequence[Candidate], split: FoldSplit) -> list[Floats]:
        """For each candidate, `Design.loss` on each test fold."""
        losses = []
        for candidate, fit in zip(candidates, self._fits(candidates, split.train), strict=True):
            design, fitted = self._design(candidate), fit.expanded()
            losses.append(np.array([design.loss(fitted, fold) for fold in split.test]))
        return losses

    def loss(self, candidate: Candidate, fitted: ExpandedCoefs, fold: int) -> Floats:
        """The summed loss on one fold at each lam, given coefficients for this design."""
        return np.asarray(self._design(candidate).loss(fitted, fold)[-1])

    def work(self, candidate: Candidate) -> float:
        """Roughly the operations of one fit."""
        width = candidate.expansion.width
        return width * (width * width if self._by_moments(candidate) else 30.0 * self._data.rows)

    @property
    def can_resume(self) -> bool:
        """Whether a path of lower lams goes on from where the last one on its folds ended.

        With one output, many lams share each pass, and a path in stretches would be slower.
        """
        return self._data.target.objective.score_per_class and not self._data.is_streamed

    def is_by_level(self, candidate: Candidate) -> bool:
        """Whether it has a `LevelDesign`. The other penalties count the rows, or refine on them."""
        quadratic = self._data.target.objective.quadratic and self._metric == "loss"
        return (
            candidate.is_plain and quadratic and suits_level_design(self._data, candidate.expansion)
        )

    def _by_moments(self, candidate: Candidate) -> bool:
        # Least squares is fitted few times, and from rows it keeps every digit.
        expansion = candidate.expansion
        narrow = 0 < expansion.width <= min(WIDEST_MOMENTS, max(100, self._data.rows))
        refinable = candidate.penalty != "none" or self._data.is_streamed
        quadratic = self._data.target.objective.quadratic and self._metric == "loss"
        return quadratic and refinable and narrow

    def _design(self, candidate: Candidate) -> Design:
        key = expansion, kind = candidate.expansion, self._kind_of_design(candidate)
        with self._lock:
            if key not in self._designs:
                self._designs[key] = kind(self._data, expansion, self._metric)
            return self._designs[key]

    def _kind_of_design(self, candidate: Candidate) -> type[MomentDesign | RowDesign | LevelDesign]:
        data, expansion, by_moments = self._data, candidate.expansion, self._by_moments(candidate)
        if self.is_by_level(candidate):
            return LevelDesign
        if not data.is_streamed:
            return MomentDesign if by_moments else RowDesign
        stored = expansion.width
        if expansion.is_sparse:
            stored = 2 * (int(expansion.slot_starts[0]) + len(expansion.slot_counts))
        affordable = 8 * data.rows * (stored + 4) < _MEMORY_SHARE * physical_memory()
        held = affordable and not by_moments and not data.on_cluster
        return RowDesign if held else StreamedDesign

    def _fits(
        self, candidates: Sequence[Candidate], folds: FoldSet, final: bool = False
    ) -> list[CandidateFit]:
        """Neighbours that differ only in their penalty share their training data."""
        fits, last_design, last_shape = [], None, None
        for candidate in candidates:
            design = self._design(candidate)
            if design is not last_design:
                training = design.training(folds)
            if (shape := (design, candidate.degree, candidate.penalty == "none")) != last_shape:
                encoding = self._encoding(candidate, training)
                dataset, ends = training.encoded(encoding), dict[bytes, list[PathArrays]]()
            last_design, last_shape = design, shape
            fits.append(self._fit(candidate, encoding, dataset, ends, folds, final))
        return fits

    def _encoding(self, candidate: Candidate, training: Training) -> Encoding:
        expansion = candidate.expansion
        degree = candidate.degree if candidate.nested else None
        if not len(expansion.gappy) and not len(expansion.slot_counts):
            return Encoding.plain(expansion, degree)
        free = self._constraints.unpenalized(expansion) | (candidate.penalty == "none")
        may_separate = bool(self._data.target.objective.separates)
        return Encoding.learn(
            expansion, *training.statistics(), training.rows, degree, free, may_separate
        )

    def _fit(
        self,
        candidate: Candidate,
        encoding: Encoding,
        dataset: Dataset,
        ends: dict[bytes, list[PathArrays]],
        folds: FoldSet,
        final: bool,
    ) -> CandidateFit:
        """`ends` keeps the two fits that a relaxed lasso blends, since they serve every γ."""
        data, width = self._data, encoding.width

        def on_separation() -> None:
            if final:
                raise self._separable(candidate) from None

        if not width:
            lams = np.ones(1) if candidate.lams is None else candidate.lams
            fits = constant_fit(data.constant_scores(folds), lams)
            return CandidateFit.of(encoding, dataset, fits, None)
        options, grid = self.options(candidate, encoding), candidate.lams
        if not candidate.l1_ratio and self.is_by_level(candidate):
            # Bounds, though infinite, have ridge iterate rather than decompose a large matrix.
            options = replace(options, bounded=True)
        if candidate.relax is None or grid is None:
            path = candidate.expansion, candidate.degree, candidate.penalty, folds
            end = self._ends.get(path)
            above = end if end and grid is not None and end.lams[-1] > grid[0] else None
            fits = fit_fold(dataset, options, grid, candidate.radius, on_separation, above)
            if len(fits.lams) > 1 and self.can_resume:
                self._ends[path] = fits.take(np.array([-2, -1]))
        else:
            if (key := grid.tobytes()) not in ends:
                both = options, replace(options, relax=0.0, refit_ridge=SLIGHT_RIDGE)
                ends[key] = [fit_fold(dataset, each, grid) for each in both]
            from riata.engine.relaxed import blended

            fits = blended(ends[key][0], ends[key][1], candidate.relax)
        return CandidateFit.of(encoding, dataset, fits, options)

    def _separable(self, candidate: Candidate) -> InputError:
        target = self._data.target
        if candidate.penalty == "none":
            who, remedy = "The predictors", "Use --penalty ridge or --penalty lasso"
        else:
            who, remedy = "The --unpenalized columns", "Let them be penalized"
        return InputError(
            f"{who} separate {target.objective.separates} of {target.name!r}, wholly or in part. "
            "On such separable data the coefficients grow without limit unless they are "
            f"penalized. {remedy}."
        )
