"""The automatic model's choice of a shape, nested inside the held-out splits."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from riata.generalization.folds.plans import FoldSet, FoldSplit, Plan
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData, TableRows
from riata.model.select.search import Search
from riata.model.select.smooth.named_pairs import pairs_named_by
from riata.model.select.smooth.parts import Input, category_input, number_input
from riata.model.select.smooth.shapes import Form, Shape, ShapeFitter, Trained
from riata.model.select.smooth.simplest import simplest
from riata.model.select.wild_targets import wild_fold_errors
from riata.objective.losses import LOSSES, Loss
from riata.support import progress
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.support.threads import parallel_map

# Curves need this many rows, and this many for each column. Wider tables stay linear.
_FEWEST_ROWS, _ROWS_PER_INPUT, _MOST_NUMBERS = 12, 4, 120
# Cells in all the columns' own tables, times the scores less one. A fit costs its cube.
_MOST_CELLS, _USUAL_CELLS = 1300, 600
# The best number of knots for a smooth curve grows about as the cube root of the rows.
_KNOTS = 2.0
# Knots along a side of a pair: with few columns, with more, and for several classes.
_PAIR_KNOTS, _FEW_INPUTS = (12, 8, 6), 6
# Past this many rows, one split measures the error as well as ten would.
_LARGE = 20_000
# Shapes are learnt from at most so many rows, and fewer where a pass would take more operations.
_MOST_ROWS, _MOST_WORK = 100_000, 3e8
# Below both of these a fit is mostly Python, and threads would only queue for the interpreter.
_THREADED_COEFFICIENTS, _THREADED_ROWS = 150, 4000
# With so many levels it is mostly copying, and each thread would take over 100 MB.
_MANY_LEVELS = 700
# A log link is tried for a target that is never negative and is at least this skewed.
_SKEWNESS = 0.3
# Whole numbers that are usually larger than this are amounts, such as prices, and not counts.
_LARGEST_USUAL_COUNT = 100


@dataclass(frozen=True)
class ShapeChoice:
    """What was chosen for the final model, and for each outer split without seeing it.

    Attributes:
        plan: The data's own or, for a large table, one split of it.
        errors: For each shape, its mean error on each of that plan's tested folds.
    """

    fitter: ShapeFitter
    plan: Plan
    final: Shape
    outer: list[Shape]
    trained: dict[FoldSet, Trained]
    errors: dict[Shape, Floats]

    def final_fit(self) -> Trained:
        """With one split, that of its training folds: a few more rows would change no shape."""
        folds = self.plan.outer[0].train if len(self.plan.outer) == 1 else self.plan.final
        return self.trained.get(folds) or self.fitter.train(folds, self.final)

    def nested_errors(self) -> Floats:
        """On each tested fold, that of the shape chosen without it."""
        shapes = [
            shape
            for shape, split in zip(self.outer, self.plan.outer, strict=True)
            for _ in split.test
        ]
        return np.array([self.errors[shape][k] for k, shape in enumerate(shapes)])


def choose_shape(
    data: PreparedData, options: FitOptions, most_rows: int = _MOST_ROWS
) -> ShapeChoice | None:
    """None for a table that is too small or too wide for anything but a line."""
    rows, pairs = _sample(data, most_rows), pairs_named_by(data, options)
    inputs = _inputs(data, rows, options)
    if (
        inputs is None
        or not data.plan.tuning
        or not set(rows.folds.tolist()) >= set(data.plan.tested)
    ):
        if pairs:
            raise InputError("The table is too small or too wide for --interactions. Leave it out.")
        return None
    fitter = ShapeFitter(data, rows, inputs, _log_link(data, options), pairs)
    large = (data.rows > _LARGE and not options.out_of_fold) or data.is_streamed
    plan = _one_split(data) if large else data.plan
    splits, done = list(dict.fromkeys([*plan.outer, *(() if large else plan.tuning)])), count(1)

    def run(split: FoldSplit) -> tuple[Trained, dict[Shape, Floats]]:
        trained = fitter.train(split.train)
        test = fitter.test_rows(split.test, trained.limits)
        errors = {
            s: fitter.errors(s, fit, test, trained.ceiling) for s, fit in trained.fits.items()
        }
        progress.report("Trying curves and pairs", next(done), len(splits))
        return trained, errors

    coefficients = data.target.outputs * sum(each.axis.size for each in inputs)
    is_small = coefficients < _THREADED_COEFFICIENTS and len(rows.y) < _THREADED_ROWS
    work = 0.0 if is_small or max(each.axis.size for each in inputs) > _MANY_LEVELS else np.inf
    found = dict(zip(splits, parallel_map(run, splits, work), strict=True))
    shapes = sorted({shape for _, errors in found.values() for shape in errors})

    def errors_on(tested: tuple[FoldSplit, ...]) -> dict[Shape, Floats]:
        return {
            s: np.hstack([found[t][1][nearest(s, found[t][0])] for t in tested]) for s in shapes
        }

    least = Form.PAIRS if pairs else Form.LINE
    outer = [
        simplest(found[s][0].errors, found[s][0].error_weights, least, data) for s in plan.outer
    ]
    final = outer[0]
    if not large:
        weights = data.fold_weights[[fold for split in plan.tuning for fold in split.test]]
        final = simplest(errors_on(plan.tuning), weights, least, data)
        outer = [
            final if inner == plan.tuning else own
            for own, inner in zip(outer, plan.inner, strict=True)
        ]
    trained = {split.train: each for split, (each, _) in found.items()}
    wild = wild_fold_errors(data, plan.tested)
    errors = {shape: own + wild for shape, own in errors_on(plan.outer).items()}
    return ShapeChoice(fitter, plan, final, outer, trained, errors)


def nearest(shape: Shape, trained: Trained) -> Shape:
    """Where a training set found no pair, or has no curve, the form below stands in."""
    return max(
        each for each in trained.fits if each.linked == shape.linked and each.form <= shape.form
    )


def _one_split(data: PreparedData) -> Plan:
    plan, order = data.plan, sorted(data.plan.final)
    if len(plan.outer) == 1:
        return plan
    test = frozenset(order[-max(len(order) // 5, 1) :])
    return Plan.single(plan.final - test, test, in_time=data.roles.time is not None, refit=True)


def _sample(data: PreparedData, most_rows: int) -> TableRows:
    variables, rows = data.usable.variables, data.held
    cells_in_a_row = 2 * len(variables.numbers) + len(variables.categories) + 32
    most = min(most_rows, max(_LARGE, int(2 * _MOST_WORK / cells_in_a_row**2)))
    return rows.at_most(most)


def _inputs(data: PreparedData, rows: TableRows, options: FitOptions) -> list[Input] | None:
    variables, usable = data.usable.variables, data.usable
    numbers, slots = variables.numbers, [each.slot_count for each in variables.categories]
    learning = rows.predictors[rows.folds <= max(data.plan.final)]
    size, inputs = len(learning), len(numbers) + len(slots)
    if variables.sparse or not inputs or len(numbers) > _MOST_NUMBERS:
        return None
    if not (data.target_spread or data.target.follow_up):
        return None
    if size < max(_FEWEST_ROWS, _ROWS_PER_INPUT * inputs):
        return None
    knots, scores = int(np.clip(_KNOTS * size ** (1 / 3), 10, 64)), max(data.target.outputs - 1, 1)

    def cells(most: int) -> int:
        return scores * int(np.minimum(usable.distinct, most).sum() + sum(slots))

    while cells(knots) > _USUAL_CELLS and knots > 8:
        knots -= 1
    if cells(knots) > _MOST_CELLS:
        return None
    sizes = (
        knots,
        min(
            knots,
            _PAIR_KNOTS[0] if inputs * scores <= _FEW_INPUTS else _PAIR_KNOTS[1 + (scores > 1)],
        ),
    )
    degree = Search(data).degrees(options)[-1]
    found = [
        number_input(j, learning.numbers[:, j], (number.low, number.high), sizes, degree)
        for j, number in enumerate(numbers)
    ]
    return found + [
        category_input(len(numbers) + k, learning.slots[:, k], n) for k, n in enumerate(slots)
    ]


def _log_link(data: PreparedData, options: FitOptions) -> Loss | None:
    """Poisson loss for counts and wherever there are zeros; gamma loss for other amounts."""
    target, y = data.target, data.training_rows().y
    if (
        options.loss != "auto"
        or not target.objective.quadratic
        or target.low is None
        or target.offset
    ):
        return None
    skewness = np.mean(((y - y.mean()) / data.target_spread) ** 3)
    counts = data.least_target == 0 or (not (y % 1).any() and np.median(y) < _LARGEST_USUAL_COUNT)
    return LOSSES["poisson" if counts else "gamma"] if skewness > _SKEWNESS else None
