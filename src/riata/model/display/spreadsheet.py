"""Users' text, made safe for a spreadsheet."""

import polars as pl

# Control characters other than tab and line ends, and the marks that reorder text.
_INVISIBLE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
# A spreadsheet runs a cell that starts so, unless it is only a signed amount.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_AMOUNT = r"^\s*[+\-][$€£]?[0-9.,\- ]*([eE][+\-]?[0-9]+)?%?$"


def as_cells(texts: pl.Series) -> pl.Series:
    """Text that a terminal and a spreadsheet will both only show."""
    texts = texts.str.replace_all(_INVISIBLE, "\ufffd")
    runs = texts.str.contains(_FORMULA) & ~texts.str.contains(_AMOUNT)
    return ("'" + texts).zip_with(runs, texts).alias(texts.name) if runs.any() else texts
