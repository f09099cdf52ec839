"""What a user can say about how a table is to be read."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from riata.support.errors import InputError

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}


class UnknownKeywordError(InputError, TypeError):
    """Python raises a TypeError for a keyword that a function lacks, so this is one too."""


@dataclass(frozen=True)
class ReadOptions:
    """Each field left at its default is worked out from the file.

    Attributes:
        separator: One character, "tab", or "space" for any run of spaces and tabs.
        decimal: The decimal mark, "." or ",".
        encoding: A Python codec name, such as "cp1250".
        header_row: The line or sheet row with the column names, from 1; 0 if there is none.
        sheet: The name of a workbook's sheet, or its position from 1.
        date_order: "dmy", "mdy" or "ymd".
        missing: Further marks that stand for a missing value, such as "-1". "age=0" holds for
            one column, and "" says that numbers such as -999 are values.
        categorical: Columns to read as categories whatever they hold.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    categorical: Sequence[str] = ()

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], others: Sequence[str] = ()) -> Self:
        """Refuse an unknown keyword, naming the nearest field or one of the `others`."""
        names = [field.name for field in fields(cls)]
        for keyword in [keyword for keyword in keywords if keyword not in names]:
            known = [*others, *names]
            nearest = [name for name in known if name.startswith(keyword.lower())]
            nearest += difflib.get_close_matches(keyword.lower(), known, n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Use {', '.join(known)}."
            raise UnknownKeywordError(f"There is no keyword {keyword!r}. {hint}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for name in ("separator", "encoding"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"--{name} must be text, not {getattr(self, name)!r}.")
        for name in ("missing", "categorical"):
            given = getattr(self, name)
            items = [given] if isinstance(given, str | int | float) else given or ()
            object.__setattr__(self, name, tuple(str(item) for item in items))
        if self.separator is not None:
            separator = _SEPARATOR_WORDS.get(self.separator.lower(), self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n':
                raise InputError(
                    f"--separator must be one ASCII character, 'tab' or 'space', not {separator!r}."
                )
            object.__setattr__(self, "separator", separator)
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding!r} is unknown; try cp1252.") from None
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        if self.header_row is not None and not str(self.header_row).isdecimal():
            raise InputError("--header-row counts from 1; give 0 for a table with no header.")
        if self.header_row is not None:
            object.__setattr__(self, "header_row", int(self.header_row))
