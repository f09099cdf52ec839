"""From batches of a table to rows with their folds."""

from dataclasses import dataclass, replace

from riata.model.prepare.data import TableRows
from riata.model.prepare.dealers import Dealer, Places
from riata.model.read.roles import Roles
from riata.model.read.source import Piece
from riata.model.schema.target import Target
from riata.model.schema.variables import Variables
from riata.tables import Table


@dataclass(frozen=True)
class RowMaker:
    """Turns batches into blocks of at most `size` rows."""

    variables: Variables
    target: Target
    roles: Roles
    mean_weight: float
    dealer: Dealer
    size: int

    def placed(self, table: Table, places: Places) -> TableRows:
        weights = self.roles.row_weights(table) / self.mean_weight
        rows = TableRows(self.variables.read(table), self.target.read(table), weights, places.folds)
        rows = replace(rows, clusters=places.clusters)
        if self.target.follow_up:
            rows = replace(rows, periods=self.target.follow_up.periods(table, self.target.name))
        if self.target.offset is None:
            return rows
        known = self.target.offset.read(table)
        quadratic = self.target.objective.quadratic
        return replace(rows, subtracted=known) if quadratic else replace(rows, offset=known)

    def __call__(self, piece: Piece) -> list[TableRows]:
        rows = self.placed(piece.table, self.dealer(piece))
        return replace(rows, first=piece.first).split(self.size)
