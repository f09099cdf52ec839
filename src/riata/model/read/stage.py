"""The first stage of `fit`."""

from collections.abc import Sequence
from dataclasses import replace

from riata.model.options import NONE, FitOptions, as_names
from riata.model.read.first_pass import Opened, TableScan, scan_source
from riata.model.read.roles import Roles, check_splittable
from riata.model.read.source import Source, open_source
from riata.model.read.structure import (
    are_small_strata,
    count_column,
    is_frequency_table,
    series_column,
    subject_column,
)
from riata.tables import Column, NameIndex


def read(origin: object, target: str, options: FitOptions) -> TableScan:
    """Open a file or frame, find the columns that have roles, and pass over its rows once."""
    named = replace(
        options,
        groups=None if options.groups == NONE else options.groups,
        time=None if options.time == NONE else options.time,
    )
    source = open_source(origin, target, named)
    roles = Roles.of(source.head, target, named)
    roles, notes = _with_structure(source, roles, options)
    roles = roles.for_size(source.head, source.rows)
    others = _others(source, roles, options)
    offered = [column for column in others if not column.row_number]
    row_numbers = [column.name for column in others if column.row_number]
    scan = scan_source(Opened(origin, source, roles, offered, row_numbers), named)
    if named.groups is not None and scan.pieces is None:
        roles.check_groups(scan.sample)
        check_splittable("groups", roles.groups, scan.sample.frame[str(roles.groups)].n_unique())
    return replace(scan, notes=scan.notes + notes)


def _others(source: Source, roles: Roles, options: FitOptions) -> Sequence[Column]:
    """The columns with no role. Time is a predictor too, unless it is also ignored."""
    taken = roles.named
    if roles.time is not None and NameIndex(as_names(options.ignore)).get(roles.time) is None:
        taken = {name: role for name, role in taken.items() if role != "time"}
    return [column for column in source.head.columns if column.name not in taken]


def _with_structure(source: Source, roles: Roles, options: FitOptions) -> tuple[Roles, list[str]]:
    """With the roles that the table shows and the caller did not settle; and a note on each."""
    head, notes = source.head, list[str]()
    offered = [column for column in _others(source, roles, options) if not column.row_number]
    if head.find(roles.target).kind == "sparse":
        return roles, notes
    kept = NameIndex([*options.categorical, *as_names(options.unpenalized)])
    if not (roles.counts or roles.groups or roles.time or roles.event or source.runs):
        counts = roles.weights or count_column(head, roles.target, offered)
        if (
            counts
            and kept.get(counts) is None
            and (not roles.weights or is_frequency_table(head, roles.target, counts, offered))
        ):
            roles = replace(roles, weights=None, counts=counts)
            offered = [column for column in offered if column.name != counts]
            notes.append(f"This is a frequency table, so each row counts as {counts} rows.")
    if roles.groups or roles.time or options.holdout_table is not None:
        return roles, notes

    if roles.strata and options.groups != NONE and are_small_strata(head, roles.strata):
        note = f"Each {roles.strata} has few rows, which are compared, so it is held out whole."
        return replace(roles, groups=roles.strata), [*notes, note]
    free = [column for column in offered if kept.get(column.name) is None]
    if options.groups != NONE and (subject := subject_column(head, free)):
        roles = replace(roles, groups=subject)
        notes.append(
            f"{subject} names subjects with several rows, so it is no predictor, and each is held "
            "out whole: the error is for new subjects. --groups none shuffles the rows instead."
        )
    elif options.time != NONE and not roles.counts and (time := series_column(head, offered)):
        roles = replace(roles, time=time)
        notes.append(
            f"The rows are a series in {time}, so later ones are predicted from earlier ones only: "
            "the error is that of a forecast. --time none shuffles the rows instead."
        )
    return roles, notes
