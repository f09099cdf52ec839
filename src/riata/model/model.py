"""The fitted model: its figures, its predictions, its file and its report."""

import io
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from riata.features.choice import BasisFunction
from riata.model.display.spreadsheet import as_cells
from riata.model.display.summary import summary_lines
from riata.model.display.wording import ratio
from riata.model.options import Names, as_names
from riata.model.prediction import MissingFunctionError, RowPredictor
from riata.model.schema.effects import Effect
from riata.model.schema.file import (
    damaged,
    read_record,
    write_record,
)
from riata.model.schema.record import Coefficient, Record, as_builtins
from riata.support import progress
from riata.support.checks import probability
from riata.support.errors import InputError
from riata.support.files import PathName, check_output
from riata.support.forks import check_polars_runs
from riata.support.terminal import printable
from riata.tables import ReadOptions, open_batches
from riata.tables.formats.frames import pandas_index


class Model:
    """What `riata.fit` and `riata.load` return. `record` holds everything that it knows."""

    def __init__(
        self,
        record: Record,
        basis: BasisFunction | None = None,
        inputs: Sequence[object] = (),
        remedy: str | None = None,
    ) -> None:
        """`inputs` are the files that it was fitted on, which it will not overwrite.

        `remedy` has their paths as they were given. The record, which gets shared, only names them.
        """
        self.remedy = remedy or record.diagnosis.remedy
        self.record = record
        self._scorer = RowPredictor(record, basis)
        paths = (each for each in inputs if isinstance(each, str | os.PathLike) and each != "-")
        self._inputs = [os.path.abspath(os.path.expanduser(path)) for path in paths]

    @property
    def coefficients(self) -> dict[str, Coefficient]:
        """Each term's coefficient in the original units; with several classes, one for each."""
        return dict(self.record.estimate.coefficients)

    @property
    def intercept(self) -> Coefficient:
        return self.record.estimate.intercept

    @property
    def standard_errors(self) -> dict[str, float] | None:
        """Only an unpenalized fit of a stated degree has them. Otherwise they would mislead."""
        return self.record.estimate.standard_errors

    def confidence_intervals(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """For each term that has a standard error."""
        from scipy.special import stdtrit

        estimate, level = self.record.estimate, probability(level, "level")
        if estimate.standard_errors is None:
            raise InputError(
                "Confidence intervals need standard errors: fit with --penalty none and a --degree."
            )
        reach = float(stdtrit(estimate.degrees_of_freedom or math.inf, (1 + level) / 2))
        return {
            name: (value - reach * error, value + reach * error)
            for name, error in estimate.standard_errors.items()
            if isinstance(value := estimate.coefficients[name], float)
        }

    @property
    def odds_ratios(self) -> dict[str, float | None] | None:
        """For two classes, what one more unit of each term multiplies the odds by."""
        target, terms = self.record.target, self.record.estimate.coefficients
        return (
            {name: ratio(c) for name, c in terms.items()}
            if target.classes and target.outputs == 1
            else None
        )

    @property
    def effects(self) -> list[Effect]:
        """The leading columns and pairs, largest first: each with a `name`, `size` and `phrase`."""
        return list(self.record.effects)

    @property
    def stability(self) -> dict[str, float] | None:
        """With `stability=N`, the share of subsamples in which the lasso selected each term."""
        shares, terms = self.record.estimate.stability, self.record.estimate.coefficients
        return None if shares is None else dict.fromkeys(terms, 0.0) | shares

    @property
    def penalty(self) -> str:
        return self.record.estimate.penalty

    @property
    def lam(self) -> float:
        return self.record.estimate.lam

    @property
    def degree(self) -> int:
        return self.record.estimate.degree

    @property
    def violation(self) -> float:
        """The certificate of the final fit: the largest breach of the optimality conditions."""
        return self.record.estimate.violation

    @property
    def loss(self) -> str:
        return self.record.target.loss

    @property
    def train_error(self) -> float:
        return self.record.performance.train_error

    @property
    def heldout_error(self) -> float | None:
        """The MSE, or mean deviance, of the whole procedure on rows that it never saw."""
        return self.record.performance.heldout_error

    @property
    def verdict(self) -> str:
        """One of "underfit", "good", "overfit" and "no signal"."""
        return self.record.diagnosis.verdict

    @property
    def notes(self) -> list[str]:
        """What was skipped, assumed, set aside or filled in."""
        return list(self.record.notes)

    def predict(
        self,
        data: object,
        interval: float | None = None,
        *,
        keep: Names = (),
        on_note: Callable[[str], None] | None = None,
        **reading: Any,
    ) -> Any:
        """A frame with a row for each row of `data`: a path, a frame, or a dict or Series.

        Its columns are those in `keep`, `prediction`, then `lower` and `upper` if an `interval`
        such as 0.9 is given (or each class's probability), and `flags`. It is a pandas frame with
        the same index if `data` is from pandas or Dask, and a Polars frame otherwise. `on_note`
        hears of anything in the file that was skipped or assumed. Further keywords say how to read
        it, as in `riata.fit`.
        """
        options = ReadOptions.from_keywords(reading, ("interval", "keep", "on_note"))
        scored = pl.concat(self._scored(data, interval, keep, options, on_note))
        if (index := pandas_index(data)) is None:
            return scored
        return sys.modules["pandas"].DataFrame({c.name: c.to_numpy() for c in scored}, index=index)

    def predict_csv(
        self,
        data: object,
        interval: float | None = None,
        *,
        keep: Names = (),
        on_note: Callable[[str], None] | None = None,
        **reading: Any,
    ) -> Iterator[bytes]:
        """`predict`'s table as CSV, in pieces, so that a file of any size takes little memory.

        Text that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        options = ReadOptions.from_keywords(reading, ("interval", "keep", "on_note"))
        pieces = self._scored(data, interval, keep, options, on_note)
        for place, scored in enumerate(pieces):
            if place == 0:
                names = pl.DataFrame([as_cells(pl.Series(scored.columns))])
                yield names.transpose().write_csv(include_header=False).encode()
            texts = (as_cells(c).replace("", None) for c in scored if c.dtype == pl.String)
            piece = io.BytesIO()
            scored.with_columns(texts).write_csv(piece, include_header=False)
            yield piece.getvalue()

    def _scored(
        self,
        data: object,
        interval: float | None,
        keep: Names,
        options: ReadOptions,
        on_note: Callable[[str], None] | None = None,
    ) -> Iterator[pl.DataFrame]:
        check_polars_runs()
        done, noted, schema = 0, set[str](), self.record.columns
        if interval is not None:
            self._scorer.check_level(interval)
            schema = schema + self._scorer.weight_columns
        batches = open_batches(data, options, schema=schema, keep=as_names(keep))
        for table in batches:
            for note in table.notes:
                if on_note is not None and note not in noted:
                    on_note(note)
            noted.update(table.notes)
            yield self._scorer.score(table, interval)
            done += table.n_rows
            progress.report("Predicting", done, max(done, batches.estimated_rows))

    def save(self, path: PathName) -> None:
        """Write the model as readable JSON, which `riata.load` reads."""
        check_output(path, self._inputs)
        write_record(self.record, path)

    def report(self, path: PathName) -> None:
        """Write the report, one self-contained HTML page."""
        from riata.model.display.report import write_report  # Predicting needs no templates.

        check_output(path, self._inputs)
        write_report(self.record, path)

    def to_dict(self) -> dict[str, object]:
        """The figures that `riata fit --json` prints."""
        record = self.record
        estimate = as_builtins(record.estimate)
        return {
            "target": record.target.name,
            "loss": record.target.loss,
            "classes": list(record.target.classes) or None,
            "positive_class": record.target.classes[1] if len(record.target.classes) == 2 else None,
            "log_target": record.target.log,
            **as_builtins(record.diagnosis),
            "remedy": self.remedy,
            **as_builtins(record.performance),
            "lambda": estimate.pop("lam"),
            **estimate,
            "odds_ratios": self.odds_ratios,
            "leading_effects": [
                {"name": e.name, "size": e.size, "phrase": e.phrase} for e in record.effects
            ],
            "stability": self.stability,
            "notes": self.notes,
        }

    def summary(self, notes: bool = True) -> str:
        """The verdict, the errors and the leading terms, on one screen."""
        lines = summary_lines(self.record, self.remedy)
        if notes and self.notes:
            lines += ["", *(f"Note: {note}" for note in self.notes)]
        return "\n".join(map(printable, lines))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from riata.model.display.report import notebook_html

        return notebook_html(self.record)


def load(path: PathName, basis: BasisFunction | None = None) -> Model:
    """Read a model that `Model.save` wrote. No code in the file is ever run.

    A model fitted with a Python function as its `basis` needs that function again.
    """
    record = read_record(path)
    try:
        return Model(record, basis)
    except MissingFunctionError:
        raise
    except ValueError as error:
        raise damaged(path, error) from None
