"""Input files of the whole-command and big-data workloads, made once and kept under build/."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import BUILD, ROOT
from benchmarks.data import reference_table

RIATA = str(Path(sys.executable).with_name("riata"))
_BLOCK_ROWS = 100_000


def _demo(file, scale):
    with file.open("w") as output:
        subprocess.run([RIATA, "example", "diabetes"], stdout=output, check=True)


def _houses(file, rows):
    """Eight numeric and two categorical predictors of y."""
    import polars as pl

    random = np.random.default_rng(rows)
    X = random.standard_normal((rows, 8)).round(4)
    town, style = random.integers(20, size=rows), random.integers(5, size=rows)
    y = X @ np.linspace(-1, 1, 8) + np.sin(town) + style / 2 + random.standard_normal(rows)
    table = pl.DataFrame(X, [f"x{j}" for j in range(8)]).with_columns(
        town="town " + pl.Series(town).cast(str), style="style " + pl.Series(style).cast(str), y=y
    )
    table.write_csv(file)


def _model(file, scale):
    command = [RIATA, "fit", provide("houses.csv", scale), "--target", "y", "--save", file]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def _pipeline(file, scale):
    script = [sys.executable, "-m", "benchmarks.peers.scripts", "save"]
    subprocess.run([*script, provide("houses.csv", scale), "y", file], cwd=ROOT, check=True)


def _parquet(file, rows):
    """Fifty correlated columns and y, one row group at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)
    truth = random.standard_normal(50) * (np.arange(50) % 3 == 0)
    schema = pa.schema([(name, pa.float64()) for name in [*(f"x{j}" for j in range(50)), "y"]])
    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for start in range(0, rows, _BLOCK_ROWS):
            size = min(_BLOCK_ROWS, rows - start)
            X = (random.standard_normal((50, size)) + random.standard_normal(size)) / np.sqrt(2)
            y = truth @ X + 2 * random.standard_normal(size)
            writer.write_table(pa.table([*X, y], schema=schema))


def _write(table, file):
    table.write_csv(file) if file.suffix == ".csv" else table.write_parquet(file)


def _numbers(rows, columns, seed):
    """Rounded, as measurements are; and the generator that drew them."""
    import polars as pl

    random = np.random.default_rng([seed, rows, columns])
    X = random.standard_normal((rows, columns)).round(3)
    return X, pl.DataFrame(X, [f"x{j}" for j in range(columns)]), random


def _labels(prefix, numbers):
    import polars as pl

    return prefix + pl.Series(numbers).cast(str)


def _classes(file, rows, classes):
    X, table, random = _numbers(rows, 10, classes)
    scores = 0.7 * X @ random.standard_normal((10, classes)) + random.gumbel(size=(rows, classes))
    _write(table.with_columns(y=_labels("class ", scores.argmax(axis=1))), file)


def _levels(file, rows, levels):
    X, table, random = _numbers(rows, 5, levels)
    zone = random.integers(levels, size=rows)
    y = X[:, 0] + random.standard_normal(levels)[zone] + random.standard_normal(rows)
    _write(table.with_columns(zone=_labels("zone ", zone), y=y), file)


def _two_classes(file, rows):
    """Five million rows take about 100 MB."""
    X, table, random = _numbers(rows, 8, 2)
    scores = X @ np.linspace(-1, 1, 8) + random.logistic(size=rows)
    _write(table.with_columns(y=_labels("class ", (scores > 0).astype(np.int8))), file)


def _visits(file, rows):
    """The same 5,000 sites however many rows there are, and a new time in each row."""
    X, table, random = _numbers(rows, 8, 0)
    y = X @ np.linspace(-1, 1, 8) + random.standard_normal(rows)
    site = _labels("site ", random.integers(5000, size=rows))
    _write(table.with_columns(site=site, t=random.random(rows).cumsum(), y=y.round(3)), file)


def _genotypes(file, scale):
    """Counts of 0, 1 or 2, stored column by column as genotypes are."""
    shape = round(2000 * scale**0.5), round(1_000_000 * scale)
    X = np.lib.format.open_memmap(file, "w+", np.int8, shape, fortran_order=True)
    random = np.random.default_rng(0)
    for block in np.array_split(X.T, 100):
        block[:] = random.integers(3, size=block.shape, dtype=np.int8)
    X.flush()


_MAKERS = {
    "demo.csv": _demo,
    "houses.csv": lambda file, scale: _houses(file, 5000),
    "million.csv": lambda file, scale: _houses(file, round(1_000_000 * scale)),
    "model.json": _model,
    "pipeline.joblib": _pipeline,
    "big.parquet": lambda file, scale: _parquet(file, round(20_000_000 * scale)),
    "tenth.parquet": lambda file, scale: _parquet(file, round(2_000_000 * scale)),
    "genotypes.npy": _genotypes,
    "4-classes.csv": lambda file, scale: _classes(file, 3000, 4),
    "50-classes.csv": lambda file, scale: _classes(file, max(round(5000 * scale), 1500), 50),
    "300-levels.csv": lambda file, scale: _levels(file, max(round(20_000 * scale), 2000), 300),
    "1000-levels.csv": lambda file, scale: _levels(file, max(round(20_000 * scale), 2000), 1000),
    "two-classes.parquet": lambda file, scale: _two_classes(file, round(5_000_000 * scale)),
    "visits.parquet": lambda file, scale: _visits(file, round(4_000_000 * scale)),
    "more-visits.parquet": lambda file, scale: _visits(file, round(12_000_000 * scale)),
}


def provide(name, scale):
    """The path of a generated file, made if need be, or of a reference table."""
    if name not in _MAKERS:
        return str(reference_table(name))
    file = BUILD / f"inputs-{scale:g}" / name
    # The model is always refitted, since it must come from the code under test.
    if not file.exists() or name == "model.json":
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_stem("partial")
        _MAKERS[name](partial, scale)
        partial.replace(file)
    with file.open("rb") as source:  # So that whoever runs first does not pay for the disk.
        while source.read(1 << 20):
            pass
    return str(file)
