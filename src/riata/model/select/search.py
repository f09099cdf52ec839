"""From options to candidate models, and their nested validation."""

from dataclasses import replace
from functools import partial

import numpy as np

from riata.design import Dataset
from riata.engine.grid import GRID_SIZE
from riata.engine.options import SolveOptions
from riata.generalization.folds.plans import Plan
from riata.generalization.tuning.error_curve import GROWTH, further_lams
from riata.generalization.tuning.nested import Scoreboard, Validation
from riata.model.options import LASSOS, FitOptions
from riata.model.prepare.data import PreparedData, sample_of
from riata.model.select.bases import Expansions
from riata.model.select.grid_depth import GridDepth
from riata.model.select.learner import Candidate, Learner
from riata.objective.losses import Loss
from riata.support.threads import parallel_map

# What `degree="auto"` tries for one predictor, and for several.
HIGHEST_AUTO_DEGREE, _HIGHEST_AUTO_DEGREE_OF_MANY = 10, 3
# The automatic model stops at a cubic, and at a quadratic if its values leave a gap of this share
# of their range. Higher powers swing between sparse values, where curves do not.
_HIGHEST_SAFE_DEGREE, _WIDEST_GAP = 3, 0.1
_AUTO_SIZES, _DEFAULT_SIZE = (4, 6, 9, 14, 20, 30), 6
# On noiseless data, the weakest penalty still leaves up to this share of the target's variance.
_EXACT_FIT = 1e-12
# Every third lam finds the least error to well within its noise. Where each lam is dear, it does.
_ROUGH_STEP, _MOST_VALUES_FOR_FINE_GRID = 3, 50_000
# With this many rows, four inner folds tune a held-out split about as well as nine. One of K
# classes tells log₂K times as much as one of two, and its row counts as so many.
_ROWS_TO_TUNE_ON_FEWER_FOLDS = 2000
# With this many for each coefficient, lam hardly matters, and two do.
_AMPLE_ROWS = 50
# With fewer coefficients, many lams share each pass for about the price of one.
_FEWEST_FOR_STRETCHES = 400


class Search:
    """Builds candidates and keeps their scores, for the model and for its rivals."""

    def __init__(self, data: PreparedData, metric: str = "loss") -> None:
        self.data, self.learner = data, _learner_for(data, metric)
        self._expansions, self._bounded = Expansions(data), bool(data.constraints.positive.any())
        self._cut_short: list[Candidate] = []
        negligible = _EXACT_FIT * data.target_spread**2 if data.target.objective.quadratic else 0.0
        self.board = Scoreboard(
            self.learner.score, self.learner.work, data.fold_weights, negligible
        )

    @property
    def one_predictor(self) -> bool:
        """Whether there is a single column, and it is a number."""
        variables = self.data.usable.variables
        return len(variables.numbers) == 1 and len(variables.columns) == 1

    def degrees(self, options: FitOptions) -> list[int]:
        """The degrees, or numbers of basis functions, to choose among."""
        if isinstance(options.degree, int):
            return [options.degree]
        polynomial = options.named_basis == "polynomial"
        if callable(options.named_basis) or (options.degree is None and not self.one_predictor):
            return [1 if polynomial or callable(options.named_basis) else _DEFAULT_SIZE]
        # Fewer terms than distinct values, and at least three rows for each.
        most = min(int(self.data.usable.distinct.max(initial=0)) - 1, self.data.rows // 3)
        top = HIGHEST_AUTO_DEGREE if self.one_predictor else _HIGHEST_AUTO_DEGREE_OF_MANY
        if options.is_automatic:
            top = _HIGHEST_SAFE_DEGREE if self._is_well_spread() else _HIGHEST_SAFE_DEGREE - 1
        tried = range(1, top + 1) if polynomial else _AUTO_SIZES
        return [degree for degree in tried if degree <= most] or [max(1, min(most, tried[0]))]

    def _is_well_spread(self) -> bool:
        x = np.unique(self.data.held.predictors.numbers[:, 0])
        x = x[~np.isnan(x)]
        return len(x) > 1 and bool(np.diff(x).max() <= _WIDEST_GAP * np.ptp(x))

    def candidates(
        self, options: FitOptions, rough: bool = False, may_cut: bool = False
    ) -> list[Candidate]:
        """Each degree with each penalty, the simplest first.

        A `rough` grid has fewer lams. If it `may_cut` them, the caller sees to where grids end.
        """
        degrees = self.degrees(options)
        found = [
            self._candidate(options, degree, degrees[-1], penalty)
            for degree in degrees
            for penalty in _penalties(options)
        ]
        if is_tuned(options):
            self.learner.prepare(found)
            work = sum(map(self.learner.work, found))
            stretched = may_cut and self._suits_stretches(options, found)
            found = parallel_map(partial(self._with_grid, rough, stretched), found, work)
        if found[0].penalty == "relaxed":  # Of equally good ones, the nearest the lasso wins.
            from riata.generalization.tuning.cross_validation import RELAX_GRID

            return [replace(c, relax=relax) for c in found for relax in RELAX_GRID[::-1].tolist()]
        return found

    def settled_loss(self, options: FitOptions) -> Loss:
        """With its open parameter estimated beside the simplest candidate's terms."""
        from riata.engine.settling import settled

        degree, penalty = self.degrees(options)[0], _penalties(options)[0]
        candidate = self._candidate(options, degree, degree, penalty)
        encoding, dataset = self.learner.training_data(candidate)
        if not encoding.width:
            rows = self.data.training_rows()
            bare = sample_of(np.zeros((len(rows.y), 1)), rows, self.data.target, True)
            return settled(
                Dataset.of(bare), SolveOptions.checked(1, self.data.target.objective)
            ).loss
        return settled(dataset, self.learner.options(candidate, encoding), candidate.lams).loss

    def validate(
        self, options: FitOptions, plan: Plan, label: str, rough: bool = False
    ) -> tuple[list[Candidate], Validation[Candidate]]:
        may_cut = not rough and len(plan.tuning) > 2
        candidates = self.candidates(options, rough, may_cut)
        self.learner.prepare(candidates)
        rows = self.data.rows * np.log2(max(self.data.target.outputs, 2))
        if self._is_dear(candidates[0]) and rows >= _ROWS_TO_TUNE_ON_FEWER_FOLDS:
            coefficients = candidates[-1].expansion.width * self.data.target.outputs
            ample = self.data.rows >= _AMPLE_ROWS * coefficients and len(self.degrees(options)) == 1
            plan = plan.thinned(1 if ample else 2)
        depth = None
        if may_cut and self._suits_stretches(options, candidates):
            depth = GridDepth(self.board, plan.tuning, label)
            candidates = self._cut(depth, candidates)
        for share in GROWTH if is_tuned(options) and plan.tuning else ():
            self.board.score(candidates, plan.tuning, label)
            degree = self.board.choose(candidates, plan.tuning, "min").candidate.degree
            # Lower degrees too, or they would lose only because their grids end sooner.
            candidates = [
                self._grown(c, plan, share) if c.degree <= degree else c for c in candidates
            ]
        contenders = candidates
        if depth:
            self.board.score(candidates, plan.tuning, label)
            contenders = depth.contenders(candidates)
        return candidates, self.board.validate(contenders, plan, options.rule, label)

    def trimmed(self, candidate: Candidate, options: FitOptions) -> Candidate:
        """The candidate with no spare terms in its design, as it is to be saved."""
        own = self._candidate(options, candidate.degree, candidate.degree, candidate.penalty)
        return replace(own, lams=candidate.lams, relax=candidate.relax)

    def _candidate(self, options: FitOptions, degree: int, top: int, penalty: str) -> Candidate:
        nested, kind = options.named_basis == "polynomial", options.named_basis
        if nested:  # A penalty or a bound is on the powers; otherwise any basis gives the same fit.
            kind = "orthogonal" if penalty == "none" and not self._bounded else "powers"
        expansion = self._expansions.get(kind, top if nested else degree)
        lam = 0.0 if penalty == "none" else options.lam
        lams = None if lam is None else np.array([lam])
        ratio = self._l1_ratio(options) if penalty == "elastic-net" else float(penalty in LASSOS)
        return Candidate(expansion, degree, nested, penalty, ratio, lams, options.radius)

    def _l1_ratio(self, options: FitOptions) -> float:
        """σ/(1 + σ) balances the two terms of the penalty, whatever the target's unit."""
        if options.l1_ratio is not None:
            return options.l1_ratio
        if not self.data.target.objective.quadratic:
            return 0.5  # Scores have no unit.
        return self.data.target_spread / (1 + self.data.target_spread)

    def _suits_stretches(self, options: FitOptions, candidates: list[Candidate]) -> bool:
        """Whether there is one degree, with so many classes and terms that the ends are dear."""
        first, last = candidates[0], candidates[-1]
        plain = is_tuned(options) and first.is_plain and first.degree == last.degree
        width, outputs = first.expansion.width, self.data.target.outputs
        many = width * outputs > _FEWEST_FOR_STRETCHES and self.data.rows > width
        return plain and many and self._is_dear(first) and self.learner.can_resume

    def _cut(self, depth: GridDepth, candidates: list[Candidate]) -> list[Candidate]:
        if (ridge := candidates[-1]).penalty != "ridge":
            ridge = self._with_grid(False, True, replace(ridge, penalty="ridge", l1_ratio=0.0))
        if depth.separates(ridge):  # Then each grid must end where its own path saturates.
            ends = partial(self._with_grid, False, False)
            candidates = [ends(replace(each, lams=None)) for each in candidates]
        cut = depth.cut(candidates, ridge)
        pairs = zip(cut, candidates, strict=True)
        self._cut_short += [own for own, whole in pairs if own.lam_count < whole.lam_count]
        return cut

    def _with_grid(self, rough: bool, stretched: bool, candidate: Candidate) -> Candidate:
        lams = self.learner.grid(candidate, rough, stretched)
        whole = len(lams) == GRID_SIZE  # A shorter one has saturated, or was meant to be rough.
        for cut in self._cut_short if rough else ():  # A richer rival would overfit there too.
            if cut.penalty == candidate.penalty and cut.degree <= candidate.degree:
                assert cut.lams is not None
                lams = lams[: max(2, np.count_nonzero(lams >= cut.lams[-1]))]
        if rough or self._is_dear(candidate):
            lams = np.append(lams[:-1:_ROUGH_STEP], lams[-1])
        return replace(candidate, lams=lams, room_to_grow=len(lams) * whole)

    def _is_dear(self, candidate: Candidate) -> bool:
        """Whether each lam of each fit takes a time that the user would notice."""
        target, expansion = self.data.target, candidate.expansion
        iterative = not target.objective.quadratic or expansion.is_sparse
        iterative |= self.learner.is_by_level(candidate)
        large = self.data.rows * expansion.width * target.outputs > _MOST_VALUES_FOR_FINE_GRID
        return (iterative and large) or not target.objective.is_smooth

    def _grown(self, candidate: Candidate, plan: Plan, share: float) -> Candidate:
        lams, curve = candidate.lams, self.board.curve(candidate, plan.tuning)
        assert lams is not None
        if not candidate.room_to_grow or not curve.is_still_falling(
            lams, bool(self.data.target.classes)
        ):
            return candidate
        further = further_lams(lams, share * candidate.room_to_grow)
        return replace(candidate, lams=np.append(lams, further))


def is_tuned(options: FitOptions) -> bool:
    """Whether cross-validation is to choose lam."""
    return options.penalty != "none" and options.lam is None and options.radius is None


def _learner_for(data: PreparedData, metric: str) -> Learner:
    if metric != "loss" or not data.is_tall_for(data.target.objective):
        return Learner(data, metric)
    from riata.model.select.tall.learner import TallLearner

    return TallLearner(data)


def _penalties(options: FitOptions) -> list[str]:
    if options.lam == 0:
        return ["none"]
    if options.penalty != "auto":
        return [options.penalty]
    return (
        ["lasso"]
        if options.radius is not None or options.selection_intervals
        else ["lasso", "ridge"]
    )
