"""From a block of cells to a table of typed columns."""

import re

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.support.errors import InputError
from riata.tables.block import Block, as_labels, as_text, is_empty
from riata.tables.cells.clock import on_local_clock, read_typed_times
from riata.tables.cells.context import AmbiguousError, Context, Later
from riata.tables.cells.date_column import read_date_column, read_serials, with_century
from riata.tables.cells.distinct_texts import Spellings
from riata.tables.cells.durations import SECONDS
from riata.tables.cells.gaps import with_gaps
from riata.tables.cells.kinds import LONG_CODE, ZERO_LED, infer_kind
from riata.tables.cells.level_column import read_levels, read_typed_levels
from riata.tables.cells.number_column import check_bare_numbers, read_number_column
from riata.tables.cells.text_column import TextColumn
from riata.tables.patterns import same_unit
from riata.tables.request import Request
from riata.tables.table import RULES, Column, Kind, NameIndex, Table

# Text columns are interpreted together up to this many cells, which keeps the hashing in cache.
_GROUP_CELLS = 1 << 18
_COMMON_GAPS = ["", "NA", "N/A", "n/a", "?", "null", "NULL"]
# Names that a program gives to row labels, which may be shuffled; and names that people give.
_LABEL_NAMES = r"|unnamed: ?0(\.\d)?|__index_level_0__|\.\.\.1|row[._ ]?names|level_0"
_COUNTER_NAMES = r"#|index|idx|id|obs|(row|record|serial|s|sl|sr)?[._ ]*(no|nr|num|number|id)?\.?"
_ROW_NAMES = re.compile(f"{_LABEL_NAMES}|{_COUNTER_NAMES}")

_LEVEL_TYPES, _TIME_TYPES = (pl.Categorical, pl.Enum), (pl.Duration, pl.Time)

_Typed = tuple[Column, pl.Series]


def convert(block: Block, request: Request, later: Later | None = None) -> Table:
    """Type the block's columns: as the request's schema says, or else as their cells suggest."""
    names, cells = list(block.cells), list(block.cells.values())
    index, context = NameIndex(names), Context(block, request, later)
    ignored = [] if context.known else [names[j] for j in index.positions(request.ignore)]
    wanted = _match(context, index) if context.known else _propose(context, index, set(ignored))
    typed = _read_all(_with_marks(wanted, context, index), context)
    typed = [with_gaps(*each, context) if each[0].kind == "number" else each for each in typed]
    if not context.known:
        typed = [_refine(column, values, context) for column, values in typed]
    kept = {names[j]: as_text(cells[j]) for j in index.positions(request.keep)}
    return Table(
        pl.DataFrame({column.name: values for column, values in typed}),
        request.schema or () if request.settled else tuple(column for column, _ in typed),
        block.row_name,
        (*block.notes, *dict.fromkeys(context.notes)),
        pl.DataFrame(kept),
        ignored=tuple(ignored),
        height=block.height,
    )


def _propose(context: Context, index: NameIndex, ignored: set[str]) -> list[_Typed]:
    """Columns with the kind that their type implies. Text is taken for numbers until seen."""
    block, names, proposed = context.block, list(context.block.cells), []
    forced = {names[j] for j in index.positions(context.request.options.categorical)}
    labelled = forced | {names[index.position(name)] for name in context.request.labels}
    comma, twins = bool(block.separator) and block.decimal == ",", index.twins() | block.repeated
    for name, cells in block.cells.items():
        if name in ignored or (name in block.unnamed and is_empty(cells).all()):
            continue
        dtype = cells.dtype
        kind: Kind = "number"
        if name in labelled or isinstance(dtype, _LEVEL_TYPES):
            kind = "category"
        elif isinstance(dtype, pl.Float64):
            pass
        elif isinstance(dtype, pl.Boolean):
            kind = "boolean"
        elif isinstance(dtype, pl.Date | pl.Datetime):
            kind = "date"
        elif dtype.is_nested() or isinstance(dtype, pl.Binary):
            raise InputError(
                f"Column {name!r} of {block.source} holds {dtype}, not single values. "
                f"Leave it out with --ignore {name!r}."
            )
        column = Column(
            name,
            kind,
            "," if comma and isinstance(dtype, pl.Float64) and kind == "number" else None,
            units=block.units.get(name),
            verbatim=kind == "category" and (name in forced or block.typed),
            duration="h:mm" if kind == "number" and isinstance(dtype, _TIME_TYPES) else None,
            twin=name in twins,
            rules=RULES,
        )
        proposed.append((column, cells))
    return proposed


def _match(context: Context, index: NameIndex) -> list[_Typed]:
    """Each of the schema's columns with its cells. It must match exactly one of the block's."""
    block, schema, matched = context.block, context.request.schema or (), []
    names, wanted = list(block.cells), [column.name for column in schema]
    for column, j in zip(schema, index.match(wanted), strict=True):
        if j is None and column.optional:
            matched.append((column, pl.repeat(None, block.height, dtype=pl.String, eager=True)))
            continue
        if j is None or (column.twin and names[j] != column.name):
            alike = names[index.position(column.name, wanted)]
            raise InputError(
                f"There is no column {column.name!r} in {block.source}. Its {alike!r} is not "
                f"taken for that, as there were two such names {context.before}. "
                "Add the column, or spell its name exactly."
            )
        name, cells = names[j], block.cells[names[j]]
        is_repeated = name in block.repeated and not column.twin and column.rules > 1
        if is_repeated and not cells.equals(block.cells.get(f"{name}_2", cells)):
            raise InputError(f"{block.source} has two columns named {name!r}. Rename or drop one.")
        unit = block.units.get(name)
        if unit and column.units and not same_unit(unit, column.units):
            raise InputError(
                f"Column {name!r} is in {unit} in {block.source}, but in {column.units} "
                f"{context.before}. Convert it to {column.units}."
            )
        matched.append((column, cells))
    return matched


def _with_marks(wanted: list[_Typed], context: Context, index: NameIndex) -> list[_Typed]:
    """Give each column the marks of --missing. One such as age=0 is for that column alone."""
    if not (given := context.request.options.missing):
        return wanted
    general, own = [], dict[int | None, list[str]]()
    for mark in given:
        name, _, rest = mark.partition("=")
        if rest and name and (j := index.get(name)) is not None:
            own.setdefault(j, []).append(rest)
        else:
            general.append(mark)
    marked = []
    for column, cells in wanted:
        marks = [*column.missing, *general, *own.get(index.get(column.name), ())]
        marked.append((replace(column, missing=tuple(dict.fromkeys(marks))), cells))
    return marked


def _read_all(wanted: list[_Typed], context: Context) -> list[_Typed]:
    typed, texts = list(wanted), []
    for j, (column, cells) in enumerate(wanted):
        if (read := _read_directly(column, cells, context)) is None:
            texts.append(j)
        else:
            typed[j] = read
    undecided = []
    step = max(_GROUP_CELLS // max(context.block.height, 1), 1)
    for group in (texts[start : start + step] for start in range(0, len(texts), step)):
        spellings = Spellings([as_labels(wanted[j][1]) for j in group])
        for position, j in enumerate(group):
            text = TextColumn(spellings, position, wanted[j][0], context)
            if not context.known and text.column.kind == "number":
                text.column = infer_kind(text)
            try:
                typed[j] = _read_text(text, wanted[j][1])
            except AmbiguousError:
                undecided.append((j, text))
    context.all_shown = True
    for j, text in undecided:
        typed[j] = _read_text(text, wanted[j][1])
    return typed


def _read_text(text: TextColumn, cells: pl.Series) -> _Typed:
    column, context = text.column, text.context
    if column.kind == "boolean":
        return column, text.booleans()
    if column.kind != "category":
        return read_date_column(text) if column.kind == "date" else read_number_column(text)
    if context.block.typed and not context.known:
        return read_typed_levels(replace(column, verbatim=True), cells, context)
    return read_levels(text)


def _read_directly(column: Column, cells: pl.Series, context: Context) -> _Typed | None:
    """The column and its values, if the cells need no interpreting."""
    dtype, kind = cells.dtype, column.kind
    if kind == "number" and (values := _plain_numbers(column, cells, context)) is not None:
        return column, values
    if kind == "boolean" and isinstance(dtype, pl.Boolean):
        return column, cells
    if kind == "category" and column.verbatim and context.block.typed:
        return read_typed_levels(column, cells, context)
    if kind == "date" and isinstance(dtype, pl.Date | pl.Datetime):
        return read_typed_times(column, cells, context)
    may_be_date = kind == ("date" if context.known else "number") and not column.missing
    if may_be_date and (times := _read_iso_dates(cells)) is not None:
        return on_local_clock(replace(column, kind="date"), times, None, context)
    return None


def _plain_numbers(column: Column, cells: pl.Series, context: Context) -> pl.Series | None:
    dtype, block = cells.dtype, context.block
    if isinstance(dtype, _TIME_TYPES):
        return _seconds(column, cells, context)
    if column.duration and not block.typed:
        return None
    if isinstance(dtype, pl.Float64):
        values = cells
    elif dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Null):
        values = cells.cast(pl.Float64)
    elif isinstance(dtype, pl.String) and block.point_is_decimal(context.request.options):
        is_open = context.later and not block.decimal and block.separator not in (None, ",")
        if is_open and cells.alias("").str.contains(".", literal=True).any():
            return None  # A later batch may show that the point groups thousands.
        values = cells.cast(pl.Float64, strict=False)
        failed = values.null_count() - cells.null_count()
        if failed and not (values.count() and _count_gaps(cells) == failed):
            return None
        if not context.known and _may_be_codes(cells, values, block):
            return None
    else:
        return None
    check_bare_numbers(column, values, context)
    return values


def _seconds(column: Column, cells: pl.Series, context: Context) -> pl.Series:
    """Typed durations or times of day, in seconds or else in the column's own unit of time."""
    if isinstance(cells.dtype, pl.Time):
        seconds = cells.to_physical() / 1e9
    else:
        seconds = cells.cast(pl.Duration("us")).to_physical() / 1e6
    if column.duration or column.rules == 1:
        return seconds
    if column.units not in SECONDS:
        raise InputError(
            f"Column {column.name!r} of {context.block.source} holds durations, but plain numbers "
            f"{context.before}. Give it as numbers in the same unit."
        )
    return seconds / SECONDS[column.units]


def _may_be_codes(cells: pl.Series, values: pl.Series, block: Block) -> bool:
    """Whether to read the text as numbers would lose something: 02139, or 1.10 beside 1.1."""
    if block.typed and values.head(1000).n_unique() < cells.head(1000).n_unique():
        return True
    head = [cell for cell in cells.head(100).to_list() if cell]
    if any("." in cell for cell in head):
        return False
    code = f"{ZERO_LED}|{LONG_CODE}"
    if len(cells) <= 100:  # Cheaper than starting a query.
        return any(re.match(code, cell) for cell in head)
    return bool(cells.alias("").str.contains(code).any())


def _read_iso_dates(cells: pl.Series) -> pl.Series | None:
    """A million timestamps all differ, so reading each distinct text once would gain nothing."""
    first = cells[0] if cells.dtype == pl.String else None
    if first is None or not re.fullmatch(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?", first):
        return None
    form = f"%Y-%m-%d{first[10]}%H:%M:%S" if first[10:] else "%Y-%m-%d"
    cells = cells.alias("")
    times = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    regular = (
        times.null_count() == cells.null_count() and (cells.str.len_bytes() == len(first)).all()
    )
    return times if regular else None


def _count_gaps(cells: pl.Series) -> int:
    if len(cells) < 1000:  # Cheaper than starting a query.
        return sum(map(cells.to_list().count, _COMMON_GAPS))
    return int(cells.alias("").is_in(_COMMON_GAPS).sum())


def _refine(column: Column, values: pl.Series, context: Context) -> _Typed:
    """What a column's name and values show together."""
    if column.kind == "number" and not context.block.typed:
        column, values = read_serials(column, values, context)
    if column.kind == "date":
        return with_century(column, values), values
    return _mark_row_numbers(column, values)


def _mark_row_numbers(column: Column, values: pl.Series) -> _Typed:
    """Both name and values must fit: x = 1, 2, 3 is a fine predictor."""
    name = column.name.lower()
    if column.kind != "number" or not _ROW_NAMES.fullmatch(name):
        return column, values
    numbers = values.to_numpy()
    if name == "s" or len(numbers) < 2 or not (numbers == np.floor(numbers)).all():
        return column, values
    if re.fullmatch(_LABEL_NAMES, name):
        counts = values.n_unique() == len(values)
    else:
        counts = numbers.min() in (0, 1) and bool((np.diff(np.sort(numbers)) == 1).all())
    return replace(column, row_number=counts), values
