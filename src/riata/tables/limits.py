"""The sizes past which a table is refused, each well above what real tables reach."""

from riata.support.errors import InputError

MAX_COLUMNS = 1_000_000
MAX_SPARSE_COLUMNS = 5_000_000
MAX_LINE_BYTES = 64 << 20
# Cells that take memory but no room in the file: a sheet's gaps, the ends of short rows.
MAX_IMPLIED_CELLS = 50_000_000
# Real tables shrink 3 to 50 times; gzip's ceiling, which only repetition reaches, is 1,000.
MAX_EXPANSION = 200
ALWAYS_EXPANDED_BYTES = 256 << 20
# Counting stops at this many distinct texts in a streamed column, forty times a model's limit.
MAX_COUNTED_LEVELS = 200_000


def check_columns(count: int, source: str, limit: int = MAX_COLUMNS) -> None:
    """Refuse a table with too many columns."""
    if count > limit:
        raise InputError(f"{source} has {count:,} columns; the limit is {limit:,}.")


def check_expansion(packed: int, unpacked: float, source: str) -> None:
    """Refuse a compressed file that expands beyond reason."""
    if unpacked > max(ALWAYS_EXPANDED_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{source} expands to about {unpacked / 2**20:,.0f} MB. The limit is "
            f"{ALWAYS_EXPANDED_BYTES >> 20} MB or {MAX_EXPANSION} times the compressed size, "
            "whichever is more. If that is right, save the table as plain CSV."
        )
