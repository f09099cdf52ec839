"""Times that come with a zone. Hours and weekdays are those of the local clock."""

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.support.errors import InputError
from riata.tables.cells.context import Context
from riata.tables.table import Column

_MINUTE = 60_000_000
# Offsets this many minutes apart are one place's summer and winter time.
_SUMMER = 60
_NAIVE = pl.Datetime("us")


def read_typed_times(
    column: Column, cells: pl.Series, context: Context
) -> tuple[Column, pl.Series]:
    """The dates or times of a frame, which may have a zone."""
    zone = getattr(cells.dtype, "time_zone", None)
    if zone is None or column.rules == 1:
        return on_local_clock(column, cells.cast(_NAIVE, strict=False), None, context)
    local = cells.dt.replace_time_zone(None).cast(_NAIVE, strict=False)
    offsets = (local.to_physical() - cells.cast(_NAIVE, strict=False).to_physical()) / _MINUTE
    if not context.known and zone != "UTC" and not zone.startswith("Etc/"):
        column = replace(column, zone=zone)
    return on_local_clock(column, local, offsets.round().to_numpy(), context)


def on_local_clock(
    column: Column, times: pl.Series, offsets: np.ndarray | None, context: Context
) -> tuple[Column, pl.Series]:
    """Times on clocks that are `offsets` minutes ahead of UTC, put on the column's own clock."""
    scoring, name = context.request.scoring, column.name
    if offsets is None:
        if scoring and column.offsets and times.count():
            clock = column.zone or " or ".join(map(_spelt, column.offsets[:3]))
            context.notes.append(f"{name!r} has no time zone, so it is taken to be in {clock}.")
        return column, times
    if column.rules == 1:
        return column, _shifted(times, -offsets)
    found = np.unique(offsets[~np.isnan(offsets)]).astype(int).tolist()
    if not context.known:
        column = replace(column, offsets=_home(found) if column.zone is None else tuple(found))
    if column.zone is not None:
        if not context.known:
            return column, times
        utc = _shifted(times, -offsets).dt.replace_time_zone("UTC")
        local = utc.dt.convert_time_zone(column.zone).dt.replace_time_zone(None)
        return column, local.zip_with(pl.Series(~np.isnan(offsets)), times)
    home = column.offsets
    if not home:
        if found:
            context.notes.append(
                f"{name!r} had no time zone {context.before}, so its own is dropped."
            )
        return column, times
    if not (foreign := [offset for offset in found if _is_foreign(offset, home, scoring)]):
        return column, times
    moved = np.isin(offsets, foreign)
    if len(home) > 1:
        raise InputError(
            f"Column {name!r} is in {_spelt(foreign[0])} on "
            f"{context.block.row_name(int(moved.argmax()))}, but its local clock is "
            f"{' or '.join(map(_spelt, home[:3]))}, and nothing says which. Write it in local time."
        )
    context.notes.append(f"Converted {name!r} from {_spelt(foreign[0])} to {_spelt(home[0])}.")
    return column, _shifted(times, np.where(moved, home[0] - offsets, 0))


def _home(found: list[int]) -> tuple[int, ...]:
    """UTC beside a far-off clock is no place, only another way to write that clock's times."""
    local = [offset for offset in found if offset]
    is_far = local and min(map(abs, local)) > _SUMMER and max(local) - min(local) <= _SUMMER
    return tuple(local if is_far else found)


def _is_foreign(offset: int, home: tuple[int, ...], scoring: bool) -> bool:
    """Whether times with this offset must be converted, not being on a local clock."""
    if offset in home:
        return False
    near = all(abs(offset - own) <= _SUMMER for own in home)
    if offset == 0 or home == (0,):
        return scoring or not near
    many_places = max(home) - min(home) > _SUMMER
    return scoring and not near and not many_places


def _shifted(times: pl.Series, minutes: np.ndarray) -> pl.Series:
    shift = (np.nan_to_num(minutes) * _MINUTE).astype(np.int64)
    return (times.to_physical() + pl.Series(shift)).cast(_NAIVE)


def _spelt(offset: int) -> str:
    sign = "-" if offset < 0 else "+"
    return f"UTC{sign}{abs(offset) // 60:02}:{abs(offset) % 60:02}" if offset else "UTC"
