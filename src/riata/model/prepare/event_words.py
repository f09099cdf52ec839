"""Which of some labels names the outcome that is to be modelled."""

import re

from riata.model.schema.labels import Label
from riata.support.errors import InputError
from riata.support.text import listed

# Words for the outcome that two classes are recorded to find, and for its absence.
_EVENT = re.compile(
    r"yes|y|true|case|cases|event|positive|pos|present|diseased?|sick|ill|affected|abnormal|infected"
    r"|malignant|cancer|tumou?r|dead|died|death|deceased|fatal|relapsed?|admitted|accepted|approved"
    r"|passed|pass|success|bought|churn(ed)?|default(ed)?|fraud|spam|defective|bad|high"
)
_NO_EVENT = re.compile(
    r"no|n|false|none|controls?|negative|neg|absent|healthy|normal|benign|alive|living|censored"
    r"|(no|not|non)[ _-].*|non.{4,}|un(affected|infected|exposed)"
)


def event_likeness(label: Label) -> int:
    """1 for a word such as "case", −1 for one such as "control", and otherwise 0."""
    text = str(label).lower()
    return bool(_EVENT.fullmatch(text)) - bool(_NO_EVENT.fullmatch(text))


def named_label(labels: list[Label], given: object) -> Label:
    """The one that `positive_class` names, in any case if that is unambiguous."""
    exact = [label for label in labels if label == given or str(label) == str(given)]
    alike = [label for label in labels if str(label).lower() == str(given).lower()]
    if len(matches := exact or alike) != 1:
        known = listed([repr(label) for label in labels])
        raise InputError(f"--positive-class is {given!r}, but the classes are {known}.")
    return matches[0]
