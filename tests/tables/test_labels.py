"""Labels stay labels, and no two of them become one unseen."""

import pandas as pd
import polars as pl
import pytest

from riata.support.errors import InputError
from riata.tables import match_levels, read_table


def as_file(cells, name="v"):
    return f"{name},y\n" + "".join(f'"{cell}",{i % 7}.25\n' for i, cell in enumerate(cells))


@pytest.mark.parametrize("share", [1, 3, 40, 400])
@pytest.mark.parametrize(
    ("usual", "other"),
    [
        (["1. White"], "2. Black"),
        (["1 Low", "2 Medium"], "3 High"),
        (["4", "6", "8"], "rotary"),
        (["0.5", "1", "2"], "control"),
        ([str(age) for age in range(25, 70)], "18-24"),
        ([str(age) for age in range(90)], "90+"),
        (["1", "2", "3"], "2-"),
        (["1930-", "1940-"], "1950-"),
        (["none"], "some"),
        (["some"], "none"),
        (["1", "2"], "none"),
        (["10001", "90210"], "02139"),
        (["1", "2", "1,2", "2,3"], "1,3"),
        (["1", "2", "1,2"], "1,2,3"),
        (["1234567890123456789"], "1234567890123456788"),
        (["1B", "2B"], "3B"),
        (["2009-10", "2010-11"], "2011-12"),
        (["1:10", "1:20"], "1:40"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_whatever_their_shares(read, usual, other, share):
    cells = usual * (300 // len(usual)) + [other] * share + usual
    assert read(as_file(cells)).frame["v"].to_list() == cells


@pytest.mark.parametrize(
    "levels",
    [
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "Aabb", "aabb"],
        ["type RR", "type Rr", "type rr"],
        ["mM", "MM", "mPa", "MPa"],
        ["Aaa", "AAA"],
        ["a", "A"],
    ],
)
def test_case_matters_in_codes(read, levels):
    table = read(as_file(levels * 3))
    assert table.frame["v"].to_list() == levels * 3
    assert "Kept apart" in table.notes[0]


def test_merged_spellings_are_listed(read):
    table = read(as_file(["Bonn", "Bonn", "BONN ", "bonn.", "No", "no", "No"]))
    assert table.frame["v"].to_list() == ["Bonn"] * 4 + ["No"] * 3
    assert table.notes == (
        "Merged spellings in 'v': 'BONN' as 'Bonn', 'bonn.' as 'Bonn', 'no' as 'No'.",
    )


def test_initials_merge(read):
    assert read(as_file("MFMmfF")).frame["v"].to_list() == list("MFMMFF")


TEXTS = [
    ["Bonn", "BONN", "Bonn ", "NA", "?", "-"],
    ["1.1", "1.10", "1.2"],
    ["02139", "10001", "7"],
    ["true", "false"],
    ["1.5", "2.5", "oops", "4.5"],
]


@pytest.mark.parametrize("texts", TEXTS)
def test_typed_text_is_believed(texts, tmp_path):
    frame = pl.DataFrame({"v": texts})
    frame.write_parquet(path := tmp_path / "t.parquet")
    for source in (
        frame,
        pd.DataFrame({"v": texts}),
        pd.DataFrame({"v": pd.Categorical(texts)}),
        path,
    ):
        table = read_table(source)
        assert table.frame["v"].to_list() == texts
        assert read_table(source, schema=table.columns).frame["v"].to_list() == texts


@pytest.mark.parametrize("texts", TEXTS)
def test_the_text_of_a_categorical_column_is_believed(read, texts):
    table, trimmed = read(as_file(texts), categorical=["v"]), [text.strip() for text in texts]
    assert table.frame["v"].to_list() == trimmed
    assert read(as_file(texts), schema=table.columns).frame["v"].to_list() == trimmed


def test_typed_text_that_is_plainly_numbers():
    assert read_table({"v": ["1.5", "?", "1,200.5"]}).frame["v"].to_list() == [1.5, None, 1200.5]


def test_na_is_a_place_among_codes_of_places(read):
    cells = ["EU", "NA", "AS", "NA"]
    assert read(as_file(cells, "continent")).frame["continent"].to_list() == cells
    assert read(as_file(cells, "state")).frame["state"].null_count() == 2


def test_a_code_with_a_zero_may_come_late(read):
    text = "zip,y\n" + "10001,1\n90210,2\n" * 500 + "02139,3\n"
    assert read(text).frame["zip"][-2:].to_list() == ["90210", "02139"]


def test_padded_months_are_numbers(read):
    assert read(as_file(["01", "02", "11"], "month")).frame["month"].to_list() == [1, 2, 11]


@pytest.mark.parametrize(
    ("known", "labels", "places"),
    [
        (
            ["Bonn", "02139", "2.50", "1", "M", None],
            ["BONN.", "2139", "2.5", "1.0", "m", None],
            range(6),
        ),
        (["AA", "Aa", "Bonn"], ["Aa", "aa", "BONN", None], [1, -1, 2, -1]),
        (["1.1", "1.2"], ["1.10", "1.1", "1,2"], [-1, 0, 1]),
        (["Bonn", "BONN"], ["BONN", "bonn"], [1, -1]),
    ],
)
def test_a_new_label_means_the_only_level_that_it_could(known, labels, places):
    assert match_levels(pl.Series(labels), known).tolist() == list(places)


def test_a_remedy_erases_no_level(read):
    rows = [f"{i}.5,{'unknown' if i % 2 else 'known'}" for i in range(30)]
    text = "\n".join(["x,g", *rows, "unknown,known", "1,known"])
    with pytest.raises(InputError, match="--missing 'x=unknown'"):
        read(text)
    frame = read(text, missing=["x=unknown"]).frame
    assert frame.null_count().row(0) == (1, 0)
    with pytest.raises(InputError, match="--categorical") as refusal:
        read(as_file([*(f"{i}.5" for i in range(30)), "30+", "1.25"]))
    assert "--missing" not in str(refusal.value)
