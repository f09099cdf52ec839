"""Totals and remarks below a table."""

import re
from collections.abc import Sequence

from riata.tables.block import some
from riata.tables.formats.header import Body, Layout, Row
from riata.tables.patterns import look
from riata.tables.totals import TOTAL

FOOTER_ROWS = 40

_SUMMARY = rf"(grand )?(?:{TOTAL})|average|avg|mean|median|st\.? ?dev|min|max|count|sd|std"
_REMARK = r"(?i)(sources?|notes?)\s*:|[*©†]|# |```|\(?\d+ rows?\b|(generated|exported) "


def find_footer(rows: Sequence[Row], layout: Layout) -> tuple[int, list[str]]:
    """How many of a table's last rows are totals, remarks or empty, and a note on them."""
    end = len(rows)
    while end and (rows[end - 1].is_empty or _is_footer(rows[:end], layout)):
        end -= 1
    texts = [" ".join(" ".join(row.cells).split()) for row in rows[end:] if not row.is_empty]
    shown = some([repr(text[:40]) for text in texts])
    return len(rows) - end, [f"Skipped below the table: {shown}."] if texts else []


def _is_footer(rows: Sequence[Row], layout: Layout) -> bool:
    row, body = rows[-1], layout.body
    filled = [j for j, cell in enumerate(row.cells) if cell.strip()]
    column, label = filled[0], row.cells[filled[0]].strip()
    if look(label) != "word" and not re.match(_REMARK, label):
        return False
    others = [o.cells[column] for o in rows[:-1] if column < len(o.cells) and not o.is_empty]
    earlier = [o for o in body.rows if o.cells != row.cells and column < len(o.cells)]
    if label in others or any(other.cells[column] == label for other in earlier):
        return False
    # Among labels this may be a level, so there only its arithmetic can tell.
    misplaced = column in body.values or len(row.cells) < min(len(layout.names), body.width)
    if len(others) >= 2 and misplaced and re.fullmatch(_SUMMARY, label.lower().rstrip(":")):
        return True
    if len(rows) == 1:
        return False
    apart = _is_set_apart(rows, body)
    short = len(row.cells) < min(len(layout.names), body.width)
    if re.match(_REMARK, label) and (short or len(filled) == 1 or not body.count(row, "value")):
        return True
    if len(layout.names) == 1:
        return apart and bool(body.values)
    if len(filled) == 1 or (short and not body.count(row, "value")):
        return short or (column in body.values and " " in label) or (apart and " " in label)
    return apart and (short or column in body.values) and not body.is_data(row)


def _is_set_apart(rows: Sequence[Row], body: Body) -> bool:
    """Whether an empty row lies between the last row and the data."""
    for row in reversed(rows[:-1]):
        if row.is_empty or body.is_data(row):
            return row.is_empty
    return False
