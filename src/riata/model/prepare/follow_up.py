"""Which rows of a survival table ended in the event."""

import re

from riata.model.options import FitOptions
from riata.model.prepare.event_words import event_likeness, named_label
from riata.model.read.roles import Roles
from riata.model.schema.labels import Label, counted_labels
from riata.model.schema.survival import FollowUp
from riata.support.errors import InputError
from riata.support.text import listed
from riata.tables import Table

# Under such a name, some tables mark the events with 1, and others the rows with none.
_EITHER_WAY = re.compile(r"cens|alive|surviv", re.IGNORECASE)
_YES = {"yes", "y", "true"}
_MOST_STRATA = 10_000


def follow_up_of(table: Table, roles: Roles, options: FitOptions) -> FollowUp:
    assert roles.event is not None
    if (kind := table.find(roles.target).kind) != "number":
        raise InputError(
            f"With --event the target is a length of time, but {roles.target!r} is a {kind}. "
            "Give the column of times since the start of follow-up."
        )
    label = _event_label(roles.event, list(counted_labels(table.frame[roles.event])), options)
    if roles.strata is None:
        return FollowUp(roles.event, label, roles.start)
    column, strata = table.find(roles.strata), list(counted_labels(table.frame[roles.strata]))
    if column.kind == "date" or len(strata) > _MOST_STRATA:
        raise InputError(
            f"--strata needs a column of up to {_MOST_STRATA:,} labels, which {column.name!r} is "
            "not. Group its values first."
        )
    return FollowUp(roles.event, label, roles.start, column, strata)


def _event_label(name: str, labels: list[Label], options: FitOptions) -> Label:
    """As named; or 1 beside 0, 2 beside 1 as in R, or the word that says so."""
    if options.positive_class is not None:
        return named_label(labels, options.positive_class)
    if not _EITHER_WAY.search(name) or isinstance(labels[0], str):
        if labels in ([0, 1], [1, 2], [1]):
            return labels[-1]
        likeness = [event_likeness(label) for label in labels]
        if labels == [0] or likeness == [-1]:
            raise InputError(
                f"No row has an event: {name!r} is {labels[0]!r} throughout. Add rows with events."
            )
        clear = len(set(likeness)) == len(labels) <= 2 and any(likeness)
        if clear and not (_EITHER_WAY.search(name) and {*map(str.lower, map(str, labels))} & _YES):
            return labels[likeness.index(max(likeness))]
    raise InputError(
        f"The --event column {name!r} holds {listed([repr(label) for label in labels])}. Say which "
        "marks the event, with --positive-class; rows with any other value are censored."
    )
