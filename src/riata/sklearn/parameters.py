"""The values that each parameter may take. A name means the same in every class."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from riata.support.errors import InputError


@dataclass(frozen=True)
class Rule:
    wording: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wording}, or {other.wording}",
            lambda value: self.allows(value) or other.allows(value),
        )


def one_of(*choices: str | None) -> Rule:
    return Rule(
        " or ".join(map(repr, choices)),
        lambda value: (value is None or isinstance(value, str)) and value in choices,
    )


def _number(wording: str, within: Callable[[Any], bool], kind: type = Real) -> Rule:
    return Rule(wording, lambda value: isinstance(value, kind) and bool(within(value)))


def _several(rule: Rule) -> Rule:
    return Rule(
        "a list of such numbers",
        lambda values: np.ndim(values) == 1 and len(values) > 0 and all(map(rule.allows, values)),
    )


_NONE = one_of(None)
_UNSET = one_of("deprecated")
_FLAG = Rule("True or False", lambda value: isinstance(value, (bool, np.bool_)))
_COUNT = _number("a whole number above 0", lambda value: value > 0, Integral)
_STEPS = _number("a whole number, 0 or more", lambda value: value >= 0, Integral)
_SIZE = _number("a finite number, 0 or more", lambda value: 0 <= value < math.inf)
_POSITIVE = _number("a number above 0", lambda value: value > 0)
_SHARE = _number("a number from 0 to 1", lambda value: 0 <= value <= 1)

SIZES = _SIZE | _several(_SIZE)
SHARES = _SHARE | _several(_SHARE)
OPTIONAL_SHARE = _SHARE | _NONE

RULES = {
    "alpha": _SIZE,
    "alphas": _COUNT | Rule("a list of numbers, 0 or more", _several(_SIZE).allows),
    "C": _POSITIVE | _UNSET,
    "Cs": _COUNT | Rule("a list of numbers above 0", _several(_POSITIVE).allows) | _UNSET,
    "class_weight": one_of("balanced", None) | Rule("a dict", lambda v: isinstance(v, dict)),
    "criterion": one_of("aic", "bic"),
    "eps": _SIZE,
    "gcv_mode": one_of("auto", "svd", "eigen", None),
    "intercept_scaling": _POSITIVE | _UNSET,
    "jitter": _SIZE | _NONE,
    "l1_ratio": _SHARE,
    "l1_ratios": Rule("a list of numbers from 0 to 1", _several(_SHARE).allows)
    | one_of(None, "warn"),
    "max_iter": _STEPS | _NONE,
    "max_n_alphas": _COUNT,
    "method": one_of("lar", "lasso"),
    "n_jobs": _number("a whole number other than 0", lambda value: value != 0, Integral) | _NONE,
    "n_nonzero_coefs": _COUNT,
    "noise_variance": _POSITIVE | _NONE,
    "penalty": one_of("l1", "l2", "elasticnet", None, "deprecated"),
    "rule": one_of("min", "1se"),
    "selection": one_of("cyclic", "random"),
    "tol": _SIZE,
    "use_legacy_attributes": _FLAG | one_of("warn", "deprecated"),
    **dict.fromkeys(
        (
            "alpha_per_target",
            "fit_intercept",
            "fit_path",
            "positive",
            "refit",
            "store_cv_results",
        ),
        _FLAG,
    ),
}


def check_parameters(owner: str, values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, value in values.items():
        if name in rules and not rules[name].allows(value):
            raise InputError(
                f"The {name!r} parameter of {owner} must be {rules[name].wording}. "
                f"Got {value!r} instead."
            )
