"""Small tables to try Riata on."""

import gzip
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from riata.support.arrays import Floats
from riata.support.errors import InputError


def example_csv(name: str) -> str:
    """An example as CSV text. Its last column is the target."""
    makers = {"diabetes": _diabetes, "cosine": _cosine, "falling-ball": _falling_ball}
    if name == "rents":
        return _rents()
    if name not in makers:
        raise InputError(f"There is no example {name!r}. Choose from rents, {', '.join(makers)}.")
    header, table = makers[name]()
    rows = (",".join(repr(value).removesuffix(".0") for value in row) for row in table.tolist())
    return "\n".join([header, *rows, ""])


def _rents() -> str:
    """3,000 made-up flats, in which a higher floor is worth more only with a lift."""
    random, rows = np.random.RandomState(0), 3000
    area, age = random.lognormal(4.2, 0.35, rows).round(), random.randint(0, 110, rows)
    floor, lift = random.randint(0, 9, rows), random.randint(0, 2, rows)
    district = random.choice(5, rows, p=[0.15, 0.1, 0.2, 0.35, 0.2])
    rent = 1500 * np.tanh(area / 90) + 0.12 * (age - 55) ** 2 + 35 * (floor - 4) * (2 * lift - 1)
    rent += np.array([380, 250, 120, 0, -110])[district] + random.normal(0, 70, rows)
    districts = np.array(["Centre", "Harbour", "University", "Suburbs", "Airport"])
    columns = area.astype(int), age, floor, np.array(["no", "yes"])[lift], districts[district]
    lines = (",".join(map(str, row)) for row in zip(*columns, rent.astype(int), strict=True))
    return "\n".join(["area,age,floor,lift,district,rent", *lines, ""])


def _diabetes() -> tuple[str, Floats]:
    """Efron, Hastie, Johnstone and Tibshirani's 442 patients, in the original units."""
    # scikit-learn's own loader would take a second to import.
    package = find_spec("sklearn")
    assert package is not None and package.origin is not None  # noqa: PT018
    folder = Path(package.origin).parent / "datasets" / "data"
    parts = []
    for name in ("diabetes_data_raw.csv.gz", "diabetes_target.csv.gz"):
        with gzip.open(folder / name, "rt") as file:
            parts.append(np.loadtxt(file))
    return "age,sex,bmi,bp,s1,s2,s3,s4,s5,s6,y", np.column_stack(parts)


def _cosine() -> tuple[str, Floats]:
    """30 points of cos(1.5πx), with noise of standard deviation 0.1."""
    random = np.random.RandomState(0)  # Its stream is frozen, so the table never changes.
    x = np.sort(random.rand(30))
    return "x,y", np.column_stack([x, np.cos(1.5 * np.pi * x) + 0.1 * random.randn(30)])


def _falling_ball() -> tuple[str, Floats]:
    """Heights s = g·t²/2 with g = −9.81 m/s², measured with an error of 1 m."""
    t = np.linspace(0, 3, 10)
    return "t,s", np.column_stack([t, 0.5 * -9.81 * t**2 + np.random.RandomState(10).randn(10)])
