"""Which spellings are one level, and which known level a label means."""

from collections import Counter
from collections.abc import Iterable, Sequence
from string import ascii_lowercase

import numpy as np
import polars as pl

from riata.support.arrays import Indices
from riata.tables.block import some

# Case is an accident in a word, but carries meaning in a short code such as mM or CDe,
_WORD = r"\p{L}{5}|(?:^|\P{L})(?:\p{L}\p{Ll}{2,}|\p{Lu}{3,}|[Nn][Oo])(?:$|\P{L})"
# and in doubled letters, such as Aa and AaBb.
_DOUBLED = "(?:^|[^a-z])(?:{})+(?:$|[^a-z])".format("|".join(f"{c}{c}+" for c in ascii_lowercase))
_DECIMAL = r"^-?[0-9]+(\.[0-9]*([eE][-+][0-9]+)?|,([0-9]{1,2}|[0-9]{4,}))$"


def level_key(levels: pl.Series) -> pl.Series:
    """Equal for spellings that are plainly one level: words, but for case or a final full stop."""
    text, folded = levels.alias("").str.normalize("NFKC"), fold(levels)
    is_word = text.str.contains(_WORD) & ~folded.str.contains(_DOUBLED)
    return folded.zip_with(is_word.fill_null(False), text).alias(levels.name)


def fold(levels: pl.Series) -> pl.Series:
    """Without case, outer spaces or a final full stop. Levels with one `level_key` fold alike."""
    lower = pl.first().str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    return levels.to_frame("").select(lower.str.replace(r"([a-z])\.$", "${1}")).to_series()


def by_value(texts: pl.Series) -> pl.Series:
    """The texts, with each decimal number spelt one way: 1.0 and 1,00 as 1."""
    number = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_decimal = texts.str.contains(_DECIMAL).fill_null(False)
    return number.cast(pl.String).str.strip_suffix(".0").zip_with(is_decimal, texts)


def merge_note(name: str, pairs: Iterable[tuple[str, str]]) -> str:
    """On the spellings that were read as other levels."""
    listed = some([f"{spelling!r} as {level!r}" for spelling, level in sorted(pairs)])
    return f"Merged spellings in {name!r}: {listed}."


def match_levels(labels: pl.Series, known: Sequence[str | None]) -> Indices:
    """Each label's place among the known levels, or -1.

    A label that is not among them means the only level that it could be a respelling of, as
    when a spreadsheet turns 02139 into 2139, or 2.50 into 2.5.
    """
    named = {level: place for place, level in enumerate(known) if level is not None}
    codes = labels.cast(pl.Enum(list(named)), strict=False).to_physical()
    lookup = np.array([*named.values(), known.index(None) if None in known else -1], dtype=np.intp)
    places = lookup.take(codes.cast(pl.Int64).fill_null(len(named)).to_numpy())
    if codes.null_count() > labels.null_count():
        rows = (codes.is_null() & labels.is_not_null()).arg_true()
        others = labels.gather(rows)
        found = others.unique()
        respelt = np.array(_respelt(found, known))
        places[rows.to_numpy()] = respelt[others.cast(pl.Enum(found)).to_physical().to_numpy()]
    return places


def _respelt(labels: pl.Series, known: Sequence[str | None]) -> list[int]:
    texts = pl.concat([pl.Series(known, dtype=pl.String), labels.alias("")])
    texts = texts.str.replace_all(r"\s+", " ").str.strip_chars()
    # But version 1.10 is not version 1.1, which has fewer digits.
    is_longer = texts.str.contains("[.,][0-9]*[1-9]0+$") & pl.Series(
        np.arange(len(texts)) >= len(known)
    )
    loose = fold(texts.zip_with(is_longer.fill_null(False), by_value(texts)))
    loose = loose.str.replace("^0+([0-9]+)$", "${1}")
    # Where two known levels differ so little, the difference matters.
    tiers = [loose] if loose[: len(known)].is_unique().all() else [texts, level_key(texts)]
    places = [-1] * len(labels)
    for keys in (tier.to_list() for tier in reversed(tiers)):
        counts = Counter(keys[: len(known)])
        sole = {key: place for place, key in enumerate(keys[: len(known)]) if counts[key] == 1}
        places = [sole.get(key, old) for key, old in zip(keys[len(known) :], places, strict=True)]
    return places
