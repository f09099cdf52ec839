"""The path engine: solve a few lams on a small working set, then check every column in one pass."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.path.copies import Copies, OnSums
from riata.solvers.path.restriction import Restriction
from riata.solvers.quadratic.problem import extrapolate, first_batch, predict_coefs
from riata.solvers.quadratic.sweeps.packs import PACK
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import LANES
from riata.support.progress import report
from riata.support.threads import checkpoint

# A breach outside the working set below this is a tie with a column inside it.
_TIE = 1e-11
# A working set no larger than this is left to the active-set method, which minds no copies.
_FEW = 200
# Regrowing a working set cuts the breach outside it about this many times.
_NEXT_MISS = 5
# Answers that are rougher than this no longer tell which columns to add.
_ROUGHEST = 0.5
# Where each lam is this many times the next, the first working set will be far from the last.
_LONG_STEP = 2.0
# Standardized coefficients travel about this far while lam falls by a factor of e, or will soon.
_USUAL_SPEED = 1.3
# Within this span of log lam, the lams that fill a product still gain by sharing it.
_SHORT_SPAN = 1.2
# Columns in a first working set. Sparse ones are cheaper, and seldom stand in for each other.
_ROOM, _SPARSE_ROOM = 100, 1000


class Screening(NamedTuple):
    """A coefficient joins the working set if its pull is within a share of its threshold.

    Missing one costs a pass over all columns.
    """

    predicted: float  # that share, for an extrapolated pull
    measured: float  # and for one measured at a nearly right answer
    rough_tolerance: float  # An iterative solver first goes this far, to tell the right set.
    far_off: float = np.inf  # It does so again after a breach outside the set above this.
    after_miss: bool = True  # Any other solver does so too, if the last batch missed a column.
    roughest: float = _ROUGHEST

    def rough(self, miss: float) -> float:
        """The tolerance for a working set outside which a breach of about `miss` is expected."""
        return min(miss / 3, self.roughest) if miss > self.far_off else self.rough_tolerance


# A group's pull is a mean of squares, so far more groups than columns come near their threshold.
# Under other losses than the squared, the further Newton steps cost more than a narrow set saves.
FOR_COLUMNS, FOR_GROUPS = Screening(0.9, 0.93, 3e-2), Screening(0.94, 0.985, 3e-3)
# Sweeps lose nothing by stopping, and from this close one more run certifies them.
FOR_SWEEPS = Screening(0.9, 0.93, 1e-2, 0.15)
# A pass over a sketch of X costs less than the products of many columns that never join.
FOR_SKETCHES = FOR_SWEEPS._replace(predicted=0.95, measured=0.95)


class PathProblem(Protocol):
    penalty: Penalty
    target_spread: float

    def batch_size(self) -> int:
        """How many lams should share each pass."""

    def longest_travel(self, spacing: float) -> float:
        """How far the coefficients may move in a batch, and its lams still have much in common.

        The `spacing` is that of their logarithms.
        """

    def working_set(self, wanted: Indices) -> Indices:
        """The coefficients to work on, ascending: those wanted, or more if that is cheaper."""

    def restrict(self, variables: Indices, penalty: Penalty) -> Restriction: ...

    def fingerprints(self) -> Floats:
        """A number for each coefficient, which only those of copied columns share."""

    def is_sparse(self) -> bool: ...


class PathSegment(NamedTuple):
    """Solutions at consecutive lams, given on a common set of coefficients."""

    lams: Floats
    variables: Indices
    coefs: Floats
    violations: Floats
    losses: Floats

    def on(self, variables: Indices, out: Floats | None = None) -> Floats:
        """The coefficients on another ascending set."""
        coefs = np.empty((len(self.lams), len(variables))) if out is None else out
        _move_columns(self.coefs, self.variables, variables, coefs)
        return coefs

    def support(self) -> Indices:
        return self.variables[self.coefs.any(axis=0)]

    def take(self, lams: slice | Indices) -> "PathSegment":
        return PathSegment(
            self.lams[lams],
            self.variables,
            self.coefs[lams],
            self.violations[lams],
            self.losses[lams],
        )


@kernel
def _move_columns(source: Floats, old: Indices, new: Indices, out: Floats) -> None:
    """From one ascending set of columns to another, with zeros for those that are new."""
    places, at = np.empty(len(new), np.intp), 0
    for j in range(len(new)):
        while at < len(old) and old[at] < new[j]:
            at += 1
        places[j] = at if at < len(old) and old[at] == new[j] else -1
    for k in range(len(out)):
        for j in range(len(new)):
            out[k, j] = source[k, places[j]] if places[j] >= 0 else 0.0


def union(sets: list[Indices]) -> Indices:
    """Of ascending sets."""
    chosen = np.zeros(max((int(each[-1]) + 1 for each in sets if len(each)), default=0), np.bool_)
    for each in sets:
        chosen[each] = True
    return np.flatnonzero(chosen)


def _firsts(values: Floats) -> Indices:
    """Where each distinct value first occurs. `np.unique` would sort stably, which is slower."""
    order = np.argsort(values)
    return np.minimum.reduceat(order, np.flatnonzero(np.diff(values[order], prepend=np.nan) != 0))


def join(parts: list[PathSegment]) -> PathSegment:
    """Consecutive points as one, on the union of their supports."""
    variables = union([part.support() for part in parts])
    lams = np.concatenate([part.lams for part in parts])
    coefs, done = np.empty((len(lams), len(variables))), 0
    for part in parts:
        done += len(part.on(variables, coefs[done : done + len(part.lams)]))
    return PathSegment(
        lams,
        variables,
        coefs,
        np.concatenate([part.violations for part in parts]),
        np.concatenate([part.losses for part in parts]),
    )


@dataclass
class PathFollower:
    problem: PathProblem
    tolerance: float
    most_added: int  # to the working set at once; the rank, where that limits the active set
    screening: Screening = FOR_COLUMNS
    leeway: float = _TIE  # by which a breach outside the working set may exceed those inside
    _smooth: Indices = field(init=False)
    _copies_tie: bool = field(init=False)  # Whether one of some copies can do the work of all.

    _first_miss: float = 0.0  # the worst breach outside the last batch's first working set
    _fingerprints: Floats | None = None
    _may_merge: bool = True  # copies, unless two columns have had the same fingerprint by chance

    def __post_init__(self) -> None:
        self._smooth = np.flatnonzero(~self.problem.penalty.thresholded())
        self._copies_tie = self.problem.penalty.copies_tie()

    def follow(
        self,
        lams: Floats,
        top: PathSegment,
        top_pull: Floats,
        enough: Callable[[Floats], bool] = lambda losses: False,
    ) -> list[PathSegment]:
        """Solve descending positive lams from a known solution, until the losses are `enough`."""
        parts: list[PathSegment] = []
        last, last_pulls, done = top, np.atleast_2d(top_pull), 0
        while done < len(lams):
            batch = self._next_batch(lams[done:], last)
            solved, pulls = self._solve_batch(batch, last, last_pulls)
            parts += solved
            done += len(batch)
            report("Solving", done, len(lams))
            if enough(solved[-1].losses):
                break
            tail = [part.take(slice(-2, None)) for part in [last, *solved][-2:]]
            last = (tail[1] if len(tail[1].lams) == 2 else join(tail)).take(slice(-2, None))
            last_pulls = pulls if len(pulls) == 2 else np.concatenate([last_pulls[-1:], pulls])
        return parts

    def _next_batch(self, lams: Floats, last: PathSegment) -> Floats:
        """Fewer lams than usual on a coarse grid, or where the path moves quickly."""
        batch = lams[: first_batch(len(lams), self.problem.batch_size())]
        if len(batch) == 1:
            return batch
        spacing = np.log(batch[0] / batch[1]) if batch[1] else np.inf
        if (longest := self.problem.longest_travel(spacing)) == np.inf:
            return batch
        spans, speed = np.log(batch[0] / batch) + spacing, _USUAL_SPEED
        if last.lams[0] > last.lams[-1]:
            moved = float(np.linalg.norm(last.coefs[-1] - last.coefs[0]))
            speed = max(speed, moved / np.log(last.lams[0] / last.lams[-1]))
        fewest = np.count_nonzero(
            spans[: PACK if self.problem.is_sparse() else LANES] <= _SHORT_SPAN
        )
        return batch[: max(np.count_nonzero(speed * spans <= longest), fewest, 1)]

    def _solve_batch(
        self, lams: Floats, last: PathSegment, last_pulls: Floats
    ) -> tuple[list[PathSegment], Floats]:
        own, room = self, _ROOM
        if last.lams[-1] > _LONG_STEP ** len(lams) * lams[-1] > 0:
            # Each working set is then solved only about as well as it is likely to be right.
            screening = self.screening._replace(far_off=FOR_SWEEPS.far_off, roughest=np.inf)
            own = replace(self, screening=screening, _first_miss=last.lams[-1] / lams[-1] - 1)
            room = _SPARSE_ROOM if self.problem.is_sparse() else room
        variables = self._predict(last, last_pulls, lams, room)
        penalty = self.problem.penalty.take(variables)
        return own._settle(
            lams, variables, predict_coefs(last.lams, last.on(variables), lams, penalty)
        )

    def leap(self, lams: Floats, null_pull: Floats) -> list[PathSegment]:
        """`follow` from zero, far down the path: between rough answers at a batch's two ends."""
        last = first_batch(len(lams), self.problem.batch_size()) - 1
        ends = lams[[0, last // 2, last]]  # Two alone would not be worth a sweep's whole packs.
        ratios = self.problem.penalty.entry_ratios(null_pull[None], ends[-1:])
        # Each doubling of the set takes a pass, so it starts at a third of the most that it can be.
        room = self.most_added // 3
        variables = self._grow(np.empty(0, np.intp), ratios, 1.0, self._copies_tie, room)
        rough = replace(self, tolerance=_ROUGHEST / 2, leeway=_ROUGHEST, _first_miss=np.inf)
        solved, pulls = rough._settle(ends, variables, np.zeros((3, len(variables))))
        return self.follow(lams, join(solved).take(slice(1, None)), pulls)

    def _predict(
        self, last: PathSegment, last_pulls: Floats, lams: Floats, room: int = _ROOM
    ) -> Indices:
        """The working set that should do for `lams`."""
        if len(least := self.problem.working_set(self._smooth)) == self.problem.penalty.size:
            return least
        between = lams[0] > last.lams[-1]
        ends = lams[[0, -1]] if between else lams[-1:]
        ratios = self.problem.penalty.entry_ratios(extrapolate(last.lams, last_pulls, ends), ends)
        kept = (last if between else last.take(slice(-1, None))).support()
        return self._grow(kept, ratios, self.screening.predicted, self._copies_tie, room)

    def _settle(
        self, lams: Floats, variables: Indices, starts: Floats
    ) -> tuple[list[PathSegment], Floats]:
        """Certify each lam, regrowing the working set as needed; also give the last two pulls."""
        solved: list[PathSegment] = []
        size = self.problem.penalty.size
        last_pulls, doubtful, expected = np.empty((0, size)), True, self._first_miss
        for attempt in range(size + 2):
            checkpoint()
            penalty = self.problem.penalty.take(variables)
            restriction = self._restrict(variables, penalty)
            # The first guess at a working set may be far off, and precision on it wasted.
            rough = (
                doubtful
                and len(variables) < size
                and (
                    (self._first_miss > 0 and self.screening.after_miss)
                    or restriction.is_iterative(int(np.count_nonzero(starts[0])), len(lams))
                )
            )
            tolerance = max(self.screening.rough(expected) if rough else 0.0, self.tolerance)
            coefs = restriction.minimize(lams, starts, tolerance)
            pulls, losses = restriction.measure(coefs)
            inside, outside = self._violations(pulls, coefs, lams, variables, penalty)
            points = PathSegment(lams, variables, coefs, np.maximum(inside, outside), losses)
            last_pulls = np.concatenate([last_pulls[: -len(lams)], pulls[-2:]])

            failed = outside > inside + self.leeway
            doubtful, expected = outside.max() > self.screening.far_off, outside.max() / _NEXT_MISS
            if attempt == 0:
                self._first_miss = float(outside.max()) if failed.any() else 0.0
            unmerge = isinstance(restriction, OnSums) and not rough
            if unmerge := unmerge and inside.max() > self.tolerance:
                self._may_merge = False
            failed |= (rough or unmerge) & (inside > self.tolerance)
            if not failed.any():
                return [*solved, points], last_pulls
            first = int(np.argmax(failed))
            if first:
                solved.append(points.take(slice(first)))
            points, lams = points.take(slice(first, None)), lams[first:]
            ratios = self.problem.penalty.entry_ratios(pulls[first:], lams)
            del pulls, restriction
            # Never shrinking after the first tries guarantees an end.
            kept = points.support() if attempt < 4 else variables
            variables = self._grow(
                kept,
                ratios,
                self.screening.measured,
                self._copies_tie and attempt < (6 if rough else 1),
            )
            starts = points.on(variables)
        return [*solved, points], last_pulls

    def _restrict(self, variables: Indices, penalty: Penalty) -> Restriction:
        many = self._may_merge and len(variables) > _FEW and self.problem.is_sparse()
        if many and isinstance(penalty, ElasticNet) and penalty.l2.any() and penalty.l1.any():
            copies = Copies.among(self._all_fingerprints()[variables], penalty)
            if copies is not None:
                inner = self.problem.restrict(
                    variables[copies.firsts], copies.penalty_of_sums(penalty)
                )
                return OnSums(inner, copies, penalty)
        return self.problem.restrict(variables, penalty)

    def _all_fingerprints(self) -> Floats:
        if self._fingerprints is None:
            self._fingerprints = self.problem.fingerprints()
        return self._fingerprints

    def _violations(
        self, pulls: Floats, coefs: Floats, lams: Floats, variables: Indices, penalty: Penalty
    ) -> tuple[Floats, Floats]:
        """The certificate inside the working set, and outside it."""
        spread, size = self.problem.target_spread, pulls.shape[1]
        if len(variables) == size:
            return penalty.violations(pulls, coefs, lams, spread), np.zeros(len(lams))
        own = pulls.take(variables, axis=1)
        for pull in pulls:  # NumPy would go down the columns, across the grain.
            pull[variables] = 0
        outside = self.problem.penalty.violations(pulls, np.zeros((1, size)), lams, spread)
        for pull, values in zip(pulls, own, strict=True):
            pull[variables] = values
        return penalty.violations(own, coefs, lams, spread), outside

    def _grow(
        self, kept: Indices, ratios: Floats, margin: float, skip_copies: bool, room: int = _ROOM
    ) -> Indices:
        """The kept coefficients, those with no threshold, and the likeliest of the others."""
        own, ratios[kept] = ratios[kept], 0
        likely = np.flatnonzero(ratios > margin)
        if skip_copies and len(kept) + len(likely) > _FEW:
            likely = self._without_copies(likely, ratios[likely], kept, own)
        # Among correlated columns most candidates fall away once a few are in.
        room = min(room + 3 * len(kept), self.most_added)
        if len(likely) > room:
            likely = likely[np.argpartition(ratios[likely], -room)[-room:]]
        chosen = np.zeros(len(ratios), dtype=np.bool_)
        chosen[kept] = chosen[likely] = chosen[self._smooth] = True
        chosen[0] |= not chosen.any()
        return self.problem.working_set(self.problem.penalty.closure(np.flatnonzero(chosen)))

    def _without_copies(
        self, likely: Indices, ratios: Floats, kept: Indices, kept_ratios: Floats
    ) -> Indices:
        """Iterations would share one coefficient among copies of a column, which have its ratio.

        So do the indicators of other rows with the same outcomes, and those are all needed.
        """
        marks = np.append(kept_ratios, ratios)
        distinct = self._fingerprints is None and (
            np.count_nonzero(_firsts(marks.round(12)) >= len(kept)) == len(likely)
        )
        if distinct:
            return likely
        firsts = _firsts(
            (marks + np.abs(self._all_fingerprints()[np.append(kept, likely)])).round(12)
        )
        return likely[firsts[firsts >= len(kept)] - len(kept)]
