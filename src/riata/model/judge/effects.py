"""How the leading columns and pairs act: their sizes, their values along each, and a phrase."""

import numpy as np

from riata.features.expansion import Predictors
from riata.features.knots import Knots
from riata.model.judge.heldout import some_rows
from riata.model.judge.phrases import Scale, phrase_for
from riata.model.prepare.data import PreparedData
from riata.model.schema.effects import Effect, EffectAxis
from riata.model.select.linear_score import LinearScore
from riata.support.arrays import Floats, Indices

_MOST_EFFECTS, _MOST_LEVELS, _POINTS, _QUANTILES = 15, 25, 60, 41
# Sizes are measured on at most this many rows, and of a very wide model's likeliest groups.
_MOST_ROWS, _MOST_MEASURED = 3000, 200
# An effect under this share of the largest is rounding, or the last trace of a penalty.
_NEGLIGIBLE = 1e-4


def leading_effects(data: PreparedData, score: LinearScore) -> tuple[list[Effect], int]:
    """The largest first; and how many there are in all."""
    expansion, training = score.expansion, data.training_rows()
    rows = training[some_rows(len(training.y), _MOST_ROWS)]
    groups = np.unique(expansion.terms.groups[score.coefs.any(axis=1)])
    shares, predictors, count = rows.weights / rows.weights.sum(), rows.predictors, len(groups)
    if count > _MOST_MEASURED:
        groups = groups[
            np.argsort(-_rough_sizes(data, score)[groups], kind="stable")[:_MOST_MEASURED]
        ]
    measured = []
    for group in groups.tolist():
        with np.errstate(all="ignore"):
            added = np.nan_to_num(expansion.contribution(predictors, score.coefs, group)).clip(
                -1e150, 1e150
            )
        means = shares @ added
        sizes = np.sqrt(shares @ (added - means) ** 2)
        output = int(sizes.argmax())
        measured.append((float(sizes[output]), group, output, float(means[output])))
    measured.sort(key=lambda each: -each[0])
    leading = [each for each in measured[:_MOST_EFFECTS] if each[0] > _NEGLIGIBLE * measured[0][0]]
    return [_effect(data, score, predictors, *each) for each in leading], count


def _rough_sizes(data: PreparedData, score: LinearScore) -> Floats:
    numbers, terms = data.usable.variables.numbers, score.expansion.terms
    spans = np.ones(terms.groups.max() + 1)
    spans[: len(numbers)] = [
        1.0 if c else n.high - n.low for n, c in zip(numbers, score.expansion.curves, strict=True)
    ]
    return np.asarray(spans * np.bincount(terms.groups, np.abs(score.coefs).max(axis=1)))


def _effect(
    data: PreparedData,
    score: LinearScore,
    rows: Predictors,
    size: float,
    group: int,
    output: int,
    mean: float,
) -> Effect:
    expansion, target = score.expansion, data.target
    knots: dict[int, list[float]] = {group: []}
    if group >= expansion.input_count:
        pair = expansion.pairs[group - expansion.input_count]
        knots = {axis.input: axis.knots for axis in (pair.first, pair.second)}
    elif (
        group < len(expansion.curves)
        and (curve := expansion.curves[group])
        and isinstance(curve.basis, Knots)
    ):
        knots[group] = curve.basis.knots
    axes, places = zip(*(_axis(data, score, rows, *each) for each in knots.items()), strict=True)
    grids = [grid.ravel() for grid in np.meshgrid(*places, indexing="ij")]
    gappy = group < len(expansion.curves) and bool(data.usable.gaps[group])
    if gappy:
        grids[0] = np.append(grids[0], np.nan)
    with np.errstate(all="ignore"):
        added = expansion.contribution(
            _probe(rows, dict(zip(knots, grids, strict=True))), score.coefs, group
        )
    values = np.nan_to_num(added[:, output] - mean).clip(-1e150, 1e150).tolist()
    if_missing, label = (
        values.pop() if gappy else None,
        target.labels[output] if target.outputs > 1 else None,
    )
    multiplies = score.link or target.log or target.objective.multiplies
    scale: Scale = "factor" if multiplies else "amount"
    if target.objective.classifies or target.follow_up:
        scale = "hazard" if target.follow_up else "odds"
    phrase = phrase_for(list(axes), np.array(values), if_missing, scale)
    name = " × ".join(axis.name for axis in axes)
    return Effect(name, size, phrase, list(axes), values, if_missing, label)


def _axis(
    data: PreparedData, score: LinearScore, rows: Predictors, place: int, knots: list[float]
) -> tuple[EffectAxis, Floats | Indices]:
    """Also the input's values there."""
    variables, count = data.usable.variables, len(data.usable.variables.numbers)
    if place >= count + len(variables.categories):
        assert rows.sparse is not None
        x = rows.sparse[:, [feature := place - count - len(variables.categories)]].toarray()[:, 0]
        quantiles = np.quantile(x, np.linspace(0, 1, _QUANTILES)).tolist()
        return EffectAxis(
            variables.sparse[feature], [quantiles[0], quantiles[-1]], None, quantiles
        ), np.array([x.min(), x.max()])
    if place >= count:
        category = variables.categories[place - count]
        shares = np.bincount(rows.slots[:, place - count], minlength=category.slot_count) / len(
            rows
        )
        slots = np.sort(
            np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _MOST_LEVELS)]
        )
        names = [name[len(category.name) + 1 :] for name in category.slot_names()]
        hidden = int(np.count_nonzero(shares)) - len(slots)
        levels = [names[slot] for slot in slots.tolist()]
        return EffectAxis(
            category.name, levels=levels, shares=shares[slots].tolist(), hidden_levels=hidden
        ), slots
    number, x = variables.numbers[place], rows.numbers[:, place]
    x = np.append(x[~np.isnan(x)], [number.low, number.high])
    points = np.array(knots or [number.low, number.high])
    if not knots and score.expansion.curves[place] is not None:
        points = np.linspace(number.low, number.high, _POINTS)
    quantiles = np.quantile(x, np.linspace(0, 1, _QUANTILES), method="nearest").tolist()
    return EffectAxis(
        number.column if number.unit else number.name, points.tolist(), number.unit, quantiles
    ), points


def _probe(rows: Predictors, values: dict[int, Floats]) -> Predictors:
    """Rows in which only these inputs matter."""
    size, numbers, categories = (
        len(next(iter(values.values()))),
        rows.numbers.shape[1],
        rows.slots.shape[1],
    )
    # Every column is the same array, so a wide table costs no memory.
    own = [values[place] for place in values if place < numbers] or [np.zeros(size)]
    table = (
        np.broadcast_to(own[0][:, None], (size, numbers))
        if len(own) == 1
        else np.zeros((size, numbers))
    )
    slots, sparse = np.zeros((size, categories), dtype=np.intp), None
    for place, column in values.items():
        if place >= numbers + categories:
            assert rows.sparse is not None
            entries = np.arange(size), np.full(size, place - numbers - categories)
            sparse = type(rows.sparse)((column, entries), shape=(size, rows.sparse.shape[1]))
        elif place >= numbers:
            slots[:, place - numbers] = column
        elif len(own) > 1:
            table[:, place] = column
    return Predictors(table, slots, sparse)
