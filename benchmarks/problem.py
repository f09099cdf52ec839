"""A problem and its answer, as files that any Python environment and R can read."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse

_SPARSE_PARTS = ("data", "indices", "indptr")


def write_matrix(folder, X):
    """Store X in both layouts, so that no peer is charged for a conversion."""
    if sparse.issparse(X):
        for part in _SPARSE_PARTS:
            np.save(folder / part, getattr(X, part))
    else:
        np.save(folder / "by_rows", np.ascontiguousarray(X))
        np.save(folder / "by_columns", np.asfortranarray(X))


def write_problem(folder, settings, arrays):
    """Store settings as `name: JSON` lines, which R reads as a DCF record."""
    lines = (f"{name}: {json.dumps(value)}\n" for name, value in settings.items())
    (folder / "settings").write_text("".join(lines))
    for name, array in arrays.items():
        np.save(folder / name, array)


class Problem:
    """The settings and arrays of one workload. X lies in the folder above, to be shared."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.weights = None
        for line in (self.folder / "settings").read_text().splitlines():
            name, value = line.split(": ", 1)
            setattr(self, name, json.loads(value))
        for file in self.folder.glob("*.npy"):
            setattr(self, file.stem, np.load(file))

    @cached_property
    def by_columns(self):
        if not self.sparse:
            return np.load(self.folder.parent / "by_columns.npy")
        parts = tuple(np.load(self.folder.parent / f"{part}.npy") for part in _SPARSE_PARTS)
        return sparse.csc_matrix(parts, shape=(self.rows, self.columns))

    @cached_property
    def by_rows(self):
        if self.sparse:
            return self.by_columns.tocsr()
        return np.load(self.folder.parent / "by_rows.npy")

    @property
    def X(self):
        """X in the layout that the workload names."""
        return self.by_rows if self.order == "C" else self.by_columns

    @property
    def positive(self):
        return self.lower == 0

    def splits(self):
        """The folds as pairs of training and held-out rows."""
        held_out = (self.folds == fold for fold in np.unique(self.folds))
        return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]


@dataclass
class Answer:
    """Fits at the grid positions `at`. `terms` is (fits, intercept and `used` columns, targets)."""

    at: np.ndarray
    used: np.ndarray
    terms: np.ndarray
    violation: float = np.nan

    @classmethod
    def of(cls, coefs, intercepts=0.0, at=None, violation=np.nan):
        """From coefs of shape (fits, columns[, targets]); `at` defaults to the first positions."""
        coefs = np.atleast_3d(np.asarray(coefs, float))
        fits, _, targets = coefs.shape
        used = np.flatnonzero(coefs.any(axis=(0, 2)))
        terms = np.empty((fits, 1 + len(used), targets))
        terms[:, 0] = np.reshape(intercepts, (fits, -1)) if np.ndim(intercepts) else intercepts
        terms[:, 1:] = coefs[:, used]
        return cls(np.arange(fits) if at is None else np.atleast_1d(at), used, terms, violation)

    def write(self, folder):
        for part in ("at", "used", "terms"):
            getattr(self, part).astype(float).tofile(folder / part)

    @classmethod
    def take(cls, folder):
        """Read and remove the answer that a worker left, if it left one."""
        files = [folder / part for part in ("at", "used", "terms")]
        if not files[-1].exists():
            return None
        at, used, terms = map(np.fromfile, files)
        files[-1].unlink()
        return cls(at.astype(int), used.astype(int), terms.reshape(len(at), 1 + len(used), -1))
