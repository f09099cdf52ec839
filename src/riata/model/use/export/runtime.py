import math
import re
import unicodedata
from bisect import bisect_right
from datetime import date, datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

Part = dict[str, Any]
Row = dict[str, Any]

MODEL: Part = {}


def predict(row: Row) -> Any:
    """The predicted number or class. `row` maps column names to values; None is a gap."""
    means, classes = _means(row), MODEL["classes"]
    if not classes:
        return math.exp(means[0]) if MODEL["logarithm"] else means[0]
    if len(classes) == 2:
        return classes[means[1] > MODEL["threshold"]]
    return classes[means.index(max(means))]


def probabilities(row: Row) -> dict[Any, float]:
    """Each class's probability."""
    if not MODEL["classes"]:
        raise ValueError("This model predicts a number, so it has no probabilities.")
    return dict(zip(MODEL["classes"], _means(row), strict=True))


def _means(row: Row) -> list[float]:
    scores, link = _scores(row), MODEL["link"]
    if link in ("logit", "softmax"):
        scores = [0.0, *scores] if link == "logit" else scores
        powers = [math.exp(score - max(scores)) for score in scores]
        means = [power / sum(powers) for power in powers]
        return means if MODEL["classes"] else means[1:]
    mean = math.exp(min(scores[0], MODEL["largest_score"])) if link == "log" else scores[0]
    mean = mean if MODEL["least"] is None else max(mean, MODEL["least"])
    return [mean if MODEL["most"] is None else min(mean, MODEL["most"])]


def _scores(row: Row) -> list[float]:
    added, inputs = [MODEL["intercept"]], list[Any]()
    for part in MODEL["numbers"]:
        x = _value(row, part["cell"])
        if x is None:
            x = part["mean"]
            added += [part["if_missing"]] if part["if_missing"] else []
        elif part["unit"]:
            x = (x - datetime(1970, 1, 1)) / timedelta(days=1)
            x = x if part["unit"] == "days" else 1970 + x / 365.2425
        inputs.append(x)
        added += _curve(part, x)
    for part in MODEL["categories"]:
        inputs.append(_slot(row, part["cell"], part["slots"]))
        added.append(part["effects"][inputs[-1]])
    for part in MODEL["pairs"]:
        for i, first in _spread(part["first"], inputs):
            for j, second in _spread(part["second"], inputs):
                added.append([first * second * value for value in part["values"][i][j]])
    return [sum(column) + _offset(row) for column in zip(*added, strict=True)]


def _curve(part: Part, x: float) -> list[list[float]]:
    added = []
    for bump in part["bumps"]:
        distance = (x - bump["centre"]) / bump["width"]
        added.append([height * math.exp(-distance * distance / 2) for height in bump["heights"]])
    for piece in part["pieces"]:
        if piece["end"] is None or x < piece["end"]:
            return [[_nested(piece, coefs, x) for coefs in piece["coefs"]]]
    return added


def _nested(piece: Part, coefs: list[float], x: float) -> float:
    value = coefs[-1]
    for k in reversed(range(len(coefs) - 1)):
        value = coefs[k] + (x - piece["nodes"][k]) * piece["steps"][k] * value
    return value


def _spread(axis: Part, inputs: list[Any]) -> list[tuple[int, float]]:
    """The cells of a pair's table that a value draws on, with their shares."""
    value, knots = inputs[axis["input"]], axis.get("knots")
    if not knots:
        return [(axis["cells"][value], 1.0)]
    below = min(max(bisect_right(knots, value) - 1, 0), len(knots) - 2)
    along = min(max((value - knots[below]) / (knots[below + 1] - knots[below]), 0.0), 1.0)
    return [(below, 1 - along), (below + 1, along)]


def _offset(row: Row) -> float:
    if (cell := MODEL["offset"]) is None:
        return 0.0
    value = _value(row, cell)
    if value is None or (MODEL["exposure"] and value < 0):
        raise ValueError(f"{cell['column']!r} must be given{', from 0 up' * MODEL['exposure']}.")
    return (math.log(value) if value else -math.inf) if MODEL["exposure"] else float(value)


def _slot(row: Row, cell: Part, slots: Part) -> int:
    value = _value(row, cell) if slots["cycle"] else _cell(row, cell)
    if value is None:
        return int(slots["missing"])
    if isinstance(value, float) and slots["cycle"]:  # A decimal year.
        return int(slots["steps"][int(value % 1 * 12 + MODEL["month_rounding"]) % 12])
    if slots["cycle"]:
        steps = {"month": value.month - 1, "weekday": value.weekday(), "hour": value.hour}
        return int(slots["steps"][steps[slots["cycle"]]])
    text = str(value).lower() if isinstance(value, bool) else str(value)
    text = text.removesuffix(".0") if isinstance(value, float) else text
    tidy = " ".join(unicodedata.normalize("NFKC", text).split())
    folded = slots["folded"].get(tidy.lower(), slots["unseen"])
    return int(slots["exact"].get(text, slots["exact"].get(tidy, folded)))


def _cell(row: Row, cell: Part) -> Any:
    """As the row has it, but None for NaN and for pandas' gaps."""
    if cell["column"] not in row:
        raise KeyError(f"The row has no {cell['column']!r}. Give None if it is missing.")
    value = row[cell["column"]]
    return None if not isinstance(value, str) and str(value) in ("nan", "NaT", "<NA>") else value


def _value(row: Row, cell: Part) -> Any:
    """A float, a time on the model's clock, or None."""
    value = _cell(row, cell)
    text = str(value).strip()
    if value is None or text.lower() in MODEL["gap_words"] + cell["gap_words"]:
        return None
    try:
        if cell["kind"] == "date":
            return _time(value if isinstance(value, date) else text, cell)
        if cell["kind"] == "boolean":
            return float(MODEL["truths"][text.lower()])
        if isinstance(value, str) and cell["decimal"] == ",":
            value = text.replace(".", "ambiguous").replace(",", ".")
        if not math.isfinite(number := float(value)):
            raise ValueError(text)
    except (KeyError, TypeError, ValueError):
        kind = cell["kind"]
        raise ValueError(f"{cell['column']!r} is {text!r}, which is not a plain {kind}.") from None
    return None if number in cell["gap_numbers"] else number


def _time(value: date | str, cell: Part) -> datetime:
    text = value.isoformat() if isinstance(value, date) else value
    written = re.fullmatch(r"(\d\d?)[./-](\d\d?)[./-](\d{4})( .*)?", text)
    if written and cell["date_order"] in ("dmy", "mdy"):
        parts = dict(zip(cell["date_order"], written.groups(), strict=False))
        text = f"{parts['y']}-{parts['m']:0>2}-{parts['d']:0>2}{written[4] or ''}"
    time = datetime.fromisoformat(text)
    if (offset := time.utcoffset()) is None:
        return time
    home = home_offsets(cell["rules"], cell["offsets"])
    if cell["zone"]:
        time = time.astimezone(ZoneInfo(cell["zone"]))
    elif is_other_clock(offset // timedelta(minutes=1), home):
        if len(home) > 1:
            raise ValueError(text)
        time = time.astimezone(timezone(timedelta(minutes=home[0])))
    return time.replace(tzinfo=None)


def home_offsets(rules: int, offsets: list[int]) -> list[int]:
    """The model's clock, in minutes from UTC. Under the first rules it was always UTC."""
    return [0] if rules == 1 else offsets


def is_other_clock(minutes: int, home: list[int]) -> bool:
    """Whether a time at this offset from UTC must be converted, rather than taken as written."""
    if not home or minutes in home:
        return False
    # An hour from the model's clock is summer time, unless either clock is UTC.
    summer = minutes and home != [0] and any(abs(minutes - own) <= 60 for own in home)
    return not summer and (not minutes or max(home) - min(home) <= 60)
