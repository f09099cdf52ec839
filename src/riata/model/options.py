"""Everything that a user can say about a fit, checked before any data is read."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real

from riata.objective.losses import LOSSES, Loss
from riata.objective.losses.cox import Cox
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.support.files import PathName
from riata.tables import ReadOptions

MAX_DEGREE = 100
_FEWEST_FOLDS = 3  # One each to train, to tune and to test.
MAX_FOLDS = 30  # Nested validation fits about folds²/2 paths.
MAX_DRAWS = 10_000

# For `groups`, `time` and `interactions`: look for none.
NONE = "none"

_SURVIVAL_ROLES = ("event", "start", "strata")
ROLES = ("weights", "counts", "offset", "exposure", "groups", "time", *_SURVIVAL_ROLES)
# Each selects terms as the lasso does.
LASSOS = ("lasso", "group-lasso", "relaxed", "adaptive")

# These belong to one run of the program, so a saved model neither keeps nor supplies them.
OF_ONE_RUN = ("save", "report", "out_of_fold", "scheduler", "threads")

Names = str | Sequence[str]

_CHOICES = {
    "penalty": ("auto", *LASSOS, "ridge", "elastic-net", "none"),
    "rule": ("min", "1se"),
}
_BASES = ("auto", "polynomial", "gaussian", "spline")


@dataclass(frozen=True)
class FitOptions(ReadOptions):
    """The keywords of `riata.fit`, which describes them."""

    penalty: str = "auto"
    lam: float | None = None
    l1_ratio: float | None = None
    radius: float | None = None
    rule: str = "min"
    metric: str = "loss"
    degree: int | str | None = None
    basis: str | Callable[[Floats], object] = "auto"
    interactions: Names = "auto"
    loss: str = "auto"
    log_target: bool = False
    ignore: Names = ()
    unpenalized: Names = ()
    positive: bool | Names = False
    positive_class: object = None
    threshold: float | None = None
    weights: str | None = None
    counts: str | None = None
    offset: str | None = None
    exposure: str | None = None
    groups: str | None = None
    time: str | None = None
    event: str | None = None
    start: str | None = None
    strata: str | None = None
    holdout: object = None
    folds: int = 10
    seed: int = 0
    tolerance: float | None = None
    stability: int | None = None
    selection_intervals: bool = False
    out_of_fold: bool | PathName = False
    scheduler: str | None = None
    threads: int | None = None
    save: PathName | None = None
    report: PathName | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for role in ROLES:
            if not isinstance(name := getattr(self, role), str | None):
                raise InputError(
                    f"{role} must be the name of a column, not a {type(name).__name__}."
                )
        for name, choices in _CHOICES.items():
            _check_choice(name, getattr(self, name), choices)
        object.__setattr__(self, "loss", _as_text(self.loss))
        if not callable(self.basis):
            _check_choice("basis", self.basis, _BASES)
        for name in ("lam", "radius", "tolerance"):
            self._check_number(name, 0, math.inf)
        self._check_number("l1_ratio", 0, 1)
        self._check_number("threshold", 0, 1)
        self._check_number("threads", 1, 2**31, whole=True)
        self._check_number("folds", _FEWEST_FOLDS, MAX_FOLDS, whole=True)
        self._check_number("seed", 0, 2**63 - 1, whole=True)
        self._check_number("stability", 1, MAX_DRAWS, whole=True)
        if self.degree != "auto":
            self._check_number("degree", 1, MAX_DEGREE, whole=True)
        if isinstance(self.holdout, Real) and not 0 < float(self.holdout) < 1:
            raise InputError(
                f"--holdout is {self.holdout}. Give a share between 0 and 1, such as 0.2, "
                "or a file."
            )
        self._check_combinations()

    def _check_number(self, name: str, least: int, most: float, whole: bool = False) -> None:
        value = getattr(self, name)
        if value is None and name not in ("folds", "seed"):
            return
        fits = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
        if not (fits and least <= value <= most and value < math.inf):
            span = f"of at least {least}" if most > 1e9 else f"from {least} to {most:,}"
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{flag(name)} is {value!r}. Give {kind} {span}.")
        object.__setattr__(self, name, int(value) if whole else float(value))

    def _check_combinations(self) -> None:
        loss, variant = self.named_loss, self.penalty in LASSOS[1:]
        timed = loss is not None and not loss.sums_over_rows
        conflicts = {
            f"--event makes the loss cox, so leave out --loss {self.loss}.": (
                self.event is not None and not timed
            ),
            "Cox loss, --start and --strata need --event, the column that says whether each "
            "time ended in the event.": (
                self.event is None and bool(timed or self.start or self.strata)
            ),
            "--event cannot go with --log-target, --tolerance, --exposure or --threshold.": (
                timed
                and (self.log_target, self.tolerance, self.exposure, self.threshold)
                != (False, None, None, None)
            ),
            "--radius bounds a lasso or ridge fit, so it cannot go with --penalty "
            f"{self.penalty}.": (
                (variant or self.penalty == "elastic-net") and self.radius is not None
            ),
            "--positive cannot go with --penalty group-lasso. Leave out one of them.": (
                self.penalty == "group-lasso" and bool(self.positive)
            ),
            "--selection-intervals allows for a lasso's choice of terms. Give it --penalty lasso "
            "or group-lasso, and no --positive, --lambda or --radius.": (
                self.selection_intervals
                and (
                    self.penalty not in ("auto", "lasso", "group-lasso")
                    or bool(self.positive)
                    or (self.lam, self.radius) != (None, None)
                )
            ),
            "Give --lambda or --radius, not both: each sets the strength of the penalty.": (
                self.lam is not None and self.radius is not None
            ),
            "--penalty none takes no --lambda or --radius. Choose lasso or ridge to use one.": (
                self.penalty == "none" and (bool(self.lam) or self.radius is not None)
            ),
            "--l1-ratio goes with --penalty elastic-net.": (
                self.l1_ratio is not None and self.penalty != "elastic-net"
            ),
            "--stability counts the terms that a lasso selects. Use --penalty lasso.": (
                self.stability is not None and (self.penalty in ("ridge", "none") or self.lam == 0)
            ),
            "Give --groups or --time, not both: each decides how the rows are split.": (
                self.groups not in (None, NONE) and self.time not in (None, NONE)
            ),
            "Give --offset or --exposure, not both: an exposure's logarithm is an offset.": (
                self.offset is not None and self.exposure is not None
            ),
            "--interactions names pairs for the automatic model, so leave out --penalty, --lambda, "
            "--degree, --basis and the like. For a linear model, add the product as a column.": (
                bool(self.named_pairs) and not self.is_automatic
            ),
            "A basis function sets its own number of terms, so leave out degree.": (
                callable(self.basis) and self.degree is not None
            ),
        }
        for message, broken in conflicts.items():
            if broken:
                raise InputError(message)

    @property
    def is_automatic(self) -> bool:
        """Whether nothing names a model, or speaks of a linear one's terms."""
        named = (self.lam, self.radius, self.degree, self.l1_ratio, self.stability)
        plain = (self.penalty, self.basis, self.rule) == ("auto", "auto", "min")
        plain &= self.metric == "loss" and not self.selection_intervals
        return plain and not (self.unpenalized or self.positive) and named == (None,) * len(named)

    @property
    def named_loss(self) -> Loss | None:
        """None if the target is to decide."""
        if self.loss == "auto":
            return None if self.event is None else LOSSES[Cox.name]
        name, _, value = self.loss.partition(":")
        _check_choice("loss", name, ("auto", *LOSSES))
        if not value:
            return LOSSES[name]
        if name == "auto" or not (parameters := LOSSES[name].parameters):
            raise InputError(f"--loss {name} takes no value after it. Leave out :{value}.")
        return LOSSES[name].with_parameters(dict.fromkeys(parameters, _number_or_word(value)))

    @property
    def named_basis(self) -> str | Callable[[Floats], object]:
        return "polynomial" if self.basis == "auto" else self.basis

    @property
    def named_pairs(self) -> list[str]:
        return (
            [] if as_names(self.interactions) in (["auto"], [NONE]) else as_names(self.interactions)
        )

    @property
    def holdout_share(self) -> float | None:
        return float(self.holdout) if isinstance(self.holdout, Real) else None

    @property
    def holdout_table(self) -> object:
        return None if isinstance(self.holdout, Real) else self.holdout

    def given(self) -> dict[str, object]:
        """The options that differ from their defaults."""
        pairs = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        return {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value, default in pairs
            if not (value == [] if isinstance(value, list) else _same(value, default))
        }


def _as_text(loss: object) -> str:
    """A loss as the command line spells it, such as "quantile:0.9"."""
    if not isinstance(loss, Loss):
        return str(loss)
    if isinstance(loss, Cox) and loss.strata is not None:
        raise InputError("In a table, strata are a column. Give its name, as strata=.")
    return ":".join([loss.name, *(str(v) for v in loss.parameters.values() if v is not None)])


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _same(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag(name)} is {value!r}. Choose from {', '.join(choices)}.")


def flag(keyword: str) -> str:
    """The command line's spelling of a keyword."""
    return "--lambda" if keyword == "lam" else "--" + keyword.replace("_", "-")


def as_names(given: Names | None) -> list[str]:
    """One name or several, as a list."""
    return [given] if isinstance(given, str) else [str(name) for name in given or ()]
