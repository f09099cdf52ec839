"""How exported SQL reads a cell."""

from riata.model.schema.variables import MONTH_ROUNDING
from riata.model.use.export.cells import TRUTHS, Cell, Slots
from riata.model.use.export.sql_text import case, indexed, literal, lookup, real, table_column

# The usual gaps among numbers held as text. DuckDB would turn each longer list into a join.
_GAP_WORDS = ["", "na", "n/a", "nan", "null"]

_SECONDS = {
    "sqlite": "(STRFTIME('%s', {0}) + (STRFTIME('%f', {0}) - STRFTIME('%S', {0})))",
    "other": "CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION)",
}
# Each cycle's step, from 0.
_STEPS = {
    "sqlite": {
        "month": "STRFTIME('%m', {0}) - 1",
        "weekday": "(STRFTIME('%w', {0}) + 6) % 7",
        "hour": "STRFTIME('%H', {0}) + 0",
    },
    "other": {
        "month": "EXTRACT(MONTH FROM {0}) - 1",
        "weekday": "EXTRACT(ISODOW FROM {0}) - 1",
        "hour": "EXTRACT(HOUR FROM {0})",
    },
}


class CellReader:
    """From cells to values. The engines differ most here: SQLite has no types to cast to."""

    def __init__(self, dialect: str) -> None:
        self._engine = dialect if dialect == "sqlite" else "other"

    def is_gap(self, cell: Cell) -> str:
        lists = (", ".join(map(literal, words)) for words in (_GAP_WORDS, cell.gap_words) if words)
        tests = [
            f"{table_column(cell.column)} IS NULL",
            *(f"{_folded(cell)} IN ({w})" for w in lists),
        ]
        return " OR ".join(tests)

    def unless_gap(self, cell: Cell, gap: str, value: str) -> str:
        cases = [(self.is_gap(cell), gap)]
        if cell.gap_numbers:
            cases.append(
                (f"{self.number(cell)} IN ({', '.join(map(real, cell.gap_numbers))})", gap)
            )
        return case(cases, value)

    def number(self, cell: Cell, unit: str | None = None) -> str:
        column = table_column(cell.column)
        if unit is not None:
            days = f"{_SECONDS[self._engine].format(self._time(cell))} / {real(86_400)}"
            return days if unit == "days" else f"1970 + {days} / {real(365.2425)}"
        if cell.kind == "boolean":
            return lookup(_folded(cell), TRUTHS)
        number = f"CAST({column} AS DOUBLE PRECISION)"
        if self._engine != "sqlite":
            return number
        # SQLite casts "1,200" to 1 and "many" to 0. Only a whole match equals its own cast.
        return case([(f"TYPEOF({column}) <> 'text' OR {number} = {column}", number)])

    def slot(self, cell: Cell, slots: Slots) -> str:
        if slots.cycle is None:
            text = f"CAST({table_column(cell.column)} AS TEXT)"
            loose = lookup(_folded(cell), slots.folded, str(slots.unseen))
            found = lookup(text, slots.exact, loose)
            return case([(f"{table_column(cell.column)} IS NULL", str(slots.missing))], found)
        if cell.kind == "date":
            step = _STEPS[self._engine][slots.cycle].format(self._time(cell))
        else:
            year = self.number(cell)
            month = f"FLOOR(({year} - FLOOR({year})) * 12 + {real(MONTH_ROUNDING)})"
            step = f"CAST({month} AS INTEGER) % 12"
        return self.unless_gap(cell, str(slots.missing), indexed(step, map(str, slots.steps)))

    def _time(self, cell: Cell) -> str:
        """A time with a zone counts as it is written, which is on the local clock."""
        time = table_column(cell.column)
        if cell.offsets:
            time = f"SUBSTRING(CAST({time} AS TEXT), 1, 19)"
        return time if self._engine == "sqlite" else f"CAST({time} AS TIMESTAMP)"


def _folded(cell: Cell) -> str:
    return f"LOWER(TRIM(CAST({table_column(cell.column)} AS TEXT)))"
