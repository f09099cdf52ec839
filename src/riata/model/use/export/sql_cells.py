"""How exported SQL reads a cell."""

from riata.model.schema.variables import MONTH_ROUNDING
from riata.model.use.export.cells import TRUTHS, Cell, Slots
from riata.model.use.export.runtime import home_offsets, is_other_clock
from riata.model.use.export.sql_text import case, indexed, literal, lookup, real, table_column

# The usual gaps among numbers held as text. DuckDB would turn each longer list into a join.
_GAP_WORDS = ["", "na", "n/a", "nan", "null"]

_SECONDS = {
    "sqlite": "(STRFTIME('%s', {0}) + (STRFTIME('%f', {0}) - STRFTIME('%S', {0})))",
    "other": "CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION)",
}
# A time, some minutes later.
_MOVED = {
    "sqlite": "STRFTIME('%Y-%m-%d %H:%M:%f', {0}, {1} || ' minutes')",
    "other": "({0} + {1} * INTERVAL '1 minute')",
}
# Those of the world's clocks, in minutes from UTC.
_OFFSETS = range(-12 * 60, 14 * 60 + 1, 15)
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
        """On the model's clock, whatever the zone of the cell or of the database's session."""
        column = table_column(cell.column)
        text = f"CAST({column} AS TEXT)"
        zone = f"LTRIM(SUBSTRING({text}, 12), '0123456789:. ')"  # What follows the time of day.
        written = self._timestamp(f"SUBSTRING({text}, 1, LENGTH({text}) - LENGTH({zone}))")
        has_zone = f"SUBSTRING({zone}, 1, 1) IN ('Z', 'U', '+', '-')"
        return case([(has_zone, self._on_home_clock(cell, written))], self._timestamp(column))

    def _on_home_clock(self, cell: Cell, written: str) -> str:
        """Of a time with a zone. It is NULL where that clock cannot be worked out."""
        column, home = table_column(cell.column), home_offsets(cell.rules, cell.offsets)
        instant = column if self._engine == "sqlite" else f"CAST({column} AS TIMESTAMPTZ)"
        if cell.zone and self._engine != "sqlite":
            return f"({instant} AT TIME ZONE {literal(cell.zone)})"
        if not home:
            return written
        local, universal = map(_SECONDS[self._engine].format, (written, instant))
        offset = f"CAST(ROUND(({local} - {universal}) / 60) AS INTEGER)"
        same = home if cell.zone else [m for m in _OFFSETS if not is_other_clock(m, home)] + home
        moved = _MOVED[self._engine].format(written, f"({home[0]} - {offset})")
        cases = [(f"{offset} IN ({', '.join(map(str, sorted({*same})))})", written)]
        return case(cases, None if cell.zone or len(home) > 1 else moved)

    def _timestamp(self, value: str) -> str:
        return value if self._engine == "sqlite" else f"CAST({value} AS TIMESTAMP)"


def _folded(cell: Cell) -> str:
    return f"LOWER(TRIM(CAST({table_column(cell.column)} AS TEXT)))"
