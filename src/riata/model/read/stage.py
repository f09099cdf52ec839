"""The first stage of `fit`."""

from riata.model.options import FitOptions, as_names
from riata.model.read.first_pass import Opened, TableScan, scan_source
from riata.model.read.roles import Roles
from riata.model.read.source import open_source
from riata.tables import NameIndex


def read(origin: object, target: str, options: FitOptions) -> TableScan:
    """Open a file or frame, find the columns that have roles, and pass over its rows once."""
    source = open_source(origin, target, options)
    roles = Roles.of(source.head, target, options)
    taken = _not_predictors(roles, options)
    offered = [c for c in source.head.columns if c.name not in taken and not c.row_number]
    row_numbers = [c.name for c in source.head.columns if c.name not in taken and c.row_number]
    return scan_source(Opened(origin, source, roles, offered, row_numbers), options)


def _not_predictors(roles: Roles, options: FitOptions) -> set[str]:
    """Time is a predictor too, unless it is also ignored."""
    ignored = NameIndex(as_names(options.ignore))
    time = roles.time if roles.time is not None and ignored.get(roles.time) is not None else None
    return {name for name in (roles.target, roles.weights, roles.groups, time) if name is not None}
