"""What the text of a cell means."""

from datetime import datetime

import pytest

from riata.support.errors import InputError
from riata.tables import describe


@pytest.fixture
def column(read):
    """Reads cells as column v of a file, and gives the values."""

    def column(cells, separator="\t", **keywords):
        rows = [f'k{i}{separator}"{cell}"{separator}{i}' for i, cell in enumerate(cells)]
        table = read("\n".join([separator.join("kvn"), *rows]), **keywords)
        return table.frame["v"].to_list()

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "1.000", "7"], [1234.5, 1000, 7]),
        (["1\u00a0234,5", "0,25"], [1234.5, 0.25]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,200", "-$3.50", "($4)", "$(5)", "6"], [1200, -3.5, -4, -5, 6]),
        (["12,5 €", "1.200 €"], [12.5, 1200]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["12 kg", "3kg"], [12, 3]),
        (["1 year", "2 years"], [1, 2]),
        (["−1.5", "2.5-", "+3", "１２"], [-1.5, -2.5, 3, 12]),
        (["1,5E-3", "2e2"], [0.0015, 200]),
        (["3504.", ".5", " 7 ", "8.5*"], [3504, 0.5, 7, 8.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1", "NA", "n/a", "?", ".", "-", "None", "#DIV/0!", "NaN", ""], [1] + [None] * 9),
    ],
)
def test_numbers(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(("cell", "separator"), [("1.234", ";"), ("1,234", ";"), ("1,234", "\t")])
def test_an_ambiguous_number_names_the_option(column, cell, separator):
    with pytest.raises(InputError, match=r"line 2.*--decimal"):
        column([cell, "5"], separator)
    assert column([cell, "5"], separator, decimal=cell[1]) == [1.234, 5]
    assert column([cell, "5"], separator, decimal=".,".replace(cell[1], "")) == [1234, 5]


def test_another_column_settles_the_decimal_mark(read):
    assert read("a;b\n1.234;0,5\n2.345;1\n").frame["a"].to_list() == [1234, 2345]
    late = read("a;b\n" + "1.234;1\n" * 300 + "2.345;0,5\n")
    assert late.frame["a"].min() == 1234


@pytest.mark.parametrize("stray", ["oops", "about 5", "<0.5", "12 lb", "1.2.3", "5%", "unknown"])
@pytest.mark.parametrize("rows", [2, 50])
def test_a_stray_word_names_its_cell(column, stray, rows):
    for place in (0, 1, rows):
        cells = [f"{i}.5" for i in range(rows)]
        cells.insert(place, stray)
        with pytest.raises(InputError, match=rf"'v' has '{stray}' on line {place + 2} "):
            column(cells)
        assert column(cells, missing=[stray])[place] is None


def test_a_stray_word_in_an_ignored_or_categorical_column_is_no_error(read):
    text = "a,b\n1,1\n2,oops\n3,3.0\n"
    assert read(text, ignore=["B"]).frame.columns == ["a"]
    assert read(text, categorical=["b"]).frame["b"].to_list() == ["1", "oops", "3.0"]


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"] * 5,
        ["1st", "2nd", "3rd"],
        ["3A", "4A", "5A"],
        ["10-12", "13-15"],
        ["1.2.10", "1.3.11"],
        ["None", "Stone", "Brick"],
        ["+", "-", "+"],
        ["Na", "K", "Inf"],
        [str(i) for i in range(30)] + [f"PC {i}" for i in range(10)],
    ],
)
def test_labels_stay_labels(column, cells):
    assert column(cells) == cells


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_infinity_names_its_cell(read, cell):
    with pytest.raises(InputError, match=r"'b' has infinity.*line 3"):
        read(f"a,b\n1,2\n3,{cell}\n")


def test_extra_marks_match_by_value_and_are_saved(read):
    table = read("a,b\n-999,x\n-999.0,??\n1,y\n", missing=["-999", "??"])
    assert table.frame.rows() == [(None, "x"), (None, None), (1, "y")]
    assert read("a,b\n-999,??\n", schema=table.columns).frame.rows() == [(None, None)]


def test_levels_that_differ_in_case_or_spaces_are_one(column):
    cells = ["NEW YORK", "New York", " new  york ", "New\u00a0York", "Cafe\u0301", "Café", "NA"]
    assert column(cells) == ["New York"] * 4 + ["Café"] * 2 + [None]


def test_booleans(column):
    assert column(["TRUE", "false", "", "True"]) == [True, False, None, True]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%m/%d/%y"),
        *("%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ"),
        *("%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S.%f", "%Y-%m", "%b %Y", "%m/%Y"),
    ],
)
def test_dates(column, form):
    times = [datetime(2024, 2, 29, 0, 5, 9, 250000), datetime(1999, 12, 3, 12, 30)]
    cells = [time.strftime(form) for time in times]
    assert column([*cells, "NA"]) == [*(datetime.strptime(cell, form) for cell in cells), None]


def test_times_stay_on_their_own_clocks(column):
    cells = ["2024-01-01T00:00:00+05:30", "2024-01-01 00:00:00-0330"]
    assert column(cells) == [datetime(2024, 1, 1)] * 2


def test_an_ambiguous_date_names_the_option(column, read):
    with pytest.raises(InputError, match=r"01/02/2024.*--date-order"):
        column(["01/02/2024", "03/04/2024"])
    assert column(["01/02/2024"], date_order="mdy") == [datetime(2024, 1, 2)]
    assert read("a,b\n01/02/2024,25/02/2024\n").frame["a"][0] == datetime(2024, 2, 1)


def test_an_impossible_date_names_its_cell(column):
    with pytest.raises(InputError, match=r"2023-02-29.*line 4"):
        column(["2023-02-27", "2023-02-28", "2023-02-29"])


@pytest.mark.parametrize(
    ("name", "cells", "counts"),
    [("", "312", True), ("Unnamed: 0", "059", True), ("ID", "123", True), ("x", "123", False),
     ("index", "527", False), ("s", "123", False), ("n", "123", False)],
)  # fmt: skip
def test_row_numbers(read, name, cells, counts):
    table = read(f"{name},y\n" + "".join(f"{cell},0.5\n" for cell in cells))
    assert table.find(name).row_number is counts


def test_describe(read):
    summary = describe(read("cost;kind\n1,5 €;ash\n;elm\n2,5 €;Ash\n"))
    assert summary["rows"] == 3
    assert [tuple(column.values()) for column in summary["columns"]] == [
        ("cost", "number", 1, 2.0, 1.5, 2.5, "decimal comma, in €"),
        ("kind", "category", 0, None, None, None, "2 levels"),
    ]
