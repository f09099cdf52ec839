"""Tables on which a fit could take far more time or memory than their size suggests."""

from typing import NamedTuple

MB = 1e6
# A whole command also starts Python and imports, which the limits on a fit leave out.
_START = 1.0


class Cliff(NamedTuple):
    name: str
    command: str  # <name> is an input file
    seconds_limit: float | None = None
    memory_limit: float | None = None  # bytes
    once: bool = False  # a single run, with none before it to warm up


class Growth(NamedTuple):
    """The `larger` workload's `measure` may be at `most` so many times the `smaller` one's."""

    title: str
    smaller: str
    larger: str
    measure: str  # "seconds" or "memory"
    most: float


def _fit(file, options=""):
    return f"riata fit <{file}> --target y {options}".strip()


_SPLITS = {
    "groups": "--groups site --ignore t",
    "time": "--time t --ignore site",
    "holdout": "--holdout 0.2 --ignore site,t",
}

# In this order, each that runs once finds its kernels compiled.
CLIFFS = (
    Cliff("cliff/4-classes", _fit("4-classes.csv"), 1 + _START),
    Cliff("cliff/50-classes", _fit("50-classes.csv"), 10 + _START, once=True),
    Cliff("cliff/300-levels", _fit("300-levels.csv")),
    Cliff("cliff/1000-levels", _fit("1000-levels.csv"), memory_limit=600 * MB),
    Cliff("cliff/two-classes-parquet", _fit("two-classes.parquet"), 20, 1000 * MB, once=True),
    *(
        Cliff(f"cliff/{name}-{file}", _fit(f"{file}.parquet", options), None, 1000 * MB, True)
        for name, options in _SPLITS.items()
        for file in ("visits", "more-visits")
    ),
)

GROWTHS = (
    Growth(
        "Ridge, from even scales to graded ones",
        "cliff/ridge-even",
        "cliff/ridge-graded",
        "seconds",
        2,
    ),
    Growth(
        "Parquet for a lasso, on ten times the rows",
        "big/parquet-tenth",
        "big/parquet",
        "seconds",
        12,
    ),
    Growth(
        "Parquet for a lasso, on ten times the rows",
        "big/parquet-tenth",
        "big/parquet",
        "memory",
        1.5,
    ),
    Growth(
        "Parquet for the default, on ten times the rows",
        "big/default-tenth",
        "big/default",
        "seconds",
        10,
    ),
    Growth(
        "Parquet for the default, on ten times the rows",
        "big/default-tenth",
        "big/default",
        "memory",
        1.5,
    ),
    Growth("From 300 levels to 1,000", "cliff/300-levels", "cliff/1000-levels", "seconds", 10 / 3),
    *(
        Growth(
            f"With --{name}, on three times the rows",
            f"cliff/{name}-visits",
            f"cliff/{name}-more-visits",
            "memory",
            1.15,
        )
        for name in _SPLITS
    ),
)
