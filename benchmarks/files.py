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
