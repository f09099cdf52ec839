"""Stata, SPSS and SAS files, whose codes have labels."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from riata.support.errors import InputError
from riata.tables.block import Block, as_labels, some
from riata.tables.formats.files import File
from riata.tables.request import Request
from riata.tables.table import name_key

_BY_START = {b"<sta": "dta", b"$FL2": "sav", b"$FL3": "sav"}
_BY_SUFFIX = {".dta": "dta", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
# How surveys code a refusal or "don't know": below zero, or as 8, 9, 97, 98, 99 and so on.
_NO_ANSWER = r"-.*|9*[6-9]|8+|7+"


def labelled_format(file: File, start: bytes) -> str | None:
    """The name of the file's format, if it is one of these."""
    return _BY_START.get(start) or _BY_SUFFIX.get(file.path.suffix.lower())


def labelled_block(file: File, form: str, request: Request) -> Block:
    """The file's rows. A column whose every code has a label is those labels."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f'{file.name} is a Stata, SPSS or SAS file. Run: pip install "riata[stat]"'
        ) from None
    options: dict[str, Any] = {"output_format": "polars"}
    if request.options.encoding and form != "por":
        options["encoding"] = request.options.encoding
    try:
        frame, about = getattr(pyreadstat, f"read_{form}")(str(file.path), **options)
        sets = dict(about.value_labels)
        # SAS keeps its labels in a catalog beside the data.
        catalogs = [file.path.with_suffix(".sas7bcat"), file.path.with_name("formats.sas7bcat")]
        for catalog in [path for path in catalogs if form == "sas7bdat" and path.is_file()][:1]:
            sets |= pyreadstat.read_sas7bcat(str(catalog), output_format="dict")[1].value_labels
    except Exception as error:  # The library raises all kinds for a damaged file.
        raise InputError(
            f"{file.name} is not a readable Stata, SPSS or SAS file: {error}. Save it again, "
            "or give its --encoding."
        ) from None
    notes: list[str] = []
    for name, key in about.variable_to_label.items():
        if name in frame.columns and (labels := sets.get(key)):
            frame = frame.with_columns(_labelled(frame[name], labels, request, notes).alias(name))
    from riata.tables.formats.frames import frame_blocks

    block = next(frame_blocks(frame, 0, file.name))
    return replace(block, notes=(*block.notes, *notes))


def _labelled(
    codes: pl.Series, labels: Mapping[Any, str], request: Request, notes: list[str]
) -> pl.Series:
    found, key = codes.drop_nulls().unique().to_list(), name_key(codes.name)
    plain = [code for code in found if code not in labels]
    known = request.known.get(key)
    as_levels = known.kind == "category" if known else not plain or key in request.as_text
    if as_levels or not codes.dtype.is_numeric():
        spelt = as_labels(pl.Series(found, dtype=codes.dtype)).to_list()
        shown = list(labels.values())
        names = [
            text if code not in labels
            else labels[code] if shown.count(labels[code]) == 1
            else f"{labels[code]} ({text})"
            for code, text in zip(found, spelt, strict=True)
        ]  # fmt: skip
        return codes.replace_strict(found, names, default=None, return_dtype=pl.String).cast(
            pl.Categorical
        )
    # Some codes have no label, so this is a quantity, such as an age with 99 for "refused".
    gaps = [
        code
        for code in found
        if code in labels
        and re.fullmatch(_NO_ANSWER, f"{code:g}")
        and (not plain or not min(plain) - 1 <= code <= max(plain) + 1 or code < 0 <= min(plain))
    ]
    if gaps:
        listed = some([f"{code:g} ({labels[code]})" for code in sorted(gaps)])
        notes.append(f"Read as gaps in {codes.name!r}: {listed}.")
    return codes.replace(gaps, None) if gaps else codes
