"""The fitted model: what it does with new rows, its file and its report."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riata.features.choice import BasisFunction
from riata.model.display.summary import summary_lines, wrapped
from riata.model.figures import Figures
from riata.model.options import Names, as_names
from riata.model.prediction import MissingFunctionError, RowPredictor
from riata.model.schema.file import (
    damaged,
    read_record,
    write_record,
)
from riata.model.schema.record import Record, as_builtins
from riata.model.use import bands
from riata.model.use.batches import NewRows, OnNote, as_csv, as_frame
from riata.model.use.survival import Times, survival_tables
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.support.files import PathName, check_output
from riata.support.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from riata.model.use.evaluation import Evaluation


class Model(Figures):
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
        self.changes: list[str] = []  # After `fit(like=...)`, how it differs from that model.
        self.out_of_fold: Any = None  # After `fit(out_of_fold=...)`, a frame like `predict`'s.
        self._scorer = RowPredictor(record, basis)
        paths = (each for each in inputs if isinstance(each, str | os.PathLike) and each != "-")
        self._inputs = [os.path.abspath(os.path.expanduser(path)) for path in paths]

    def predict(
        self,
        data: object,
        interval: float | None = None,
        *,
        band: str | None = None,
        times: Times | None = None,
        keep: Names = (),
        on_note: OnNote = None,
        **reading: Any,
    ) -> Any:
        """A frame with a row for each row of `data`: a path, a frame, or a dict or Series.

        Its columns are those in `keep`, `prediction`, then `lower` and `upper` if an `interval`
        such as 0.9 is given (or each class's probability), and `flags`. It is a pandas frame with
        the same index if `data` is from pandas or Dask, and a Polars frame otherwise. For an
        unpenalized fit, `band` may be "confidence" or "prediction". After `event`, the prediction
        is a relative hazard, and `times` adds the chance of no event by each. `on_note` hears of
        anything that was skipped or assumed. Further keywords say how to read it, as in `fit`.
        """
        rows = NewRows.of(data, reading, keep, on_note, "interval", "band", "times")
        return as_frame(self._predictions(rows, interval, band, times), data)

    def predict_csv(
        self,
        data: object,
        interval: float | None = None,
        *,
        band: str | None = None,
        times: Times | None = None,
        keep: Names = (),
        on_note: OnNote = None,
        **reading: Any,
    ) -> Iterator[bytes]:
        """`predict`'s table as CSV, in pieces, so that a file of any size takes little memory.

        Text that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        rows = NewRows.of(data, reading, keep, on_note, "interval", "band", "times")
        return as_csv(self._predictions(rows, interval, band, times))

    def _predictions(
        self, rows: NewRows, interval: float | None, band: str | None, times: Times | None
    ) -> Iterator[pl.DataFrame]:
        if times is None or (self.record.survival and (interval or band)):
            return bands.predictions(self._scorer, rows, interval, band)
        return survival_tables(self._scorer, rows, times)

    def explain(
        self,
        data: object,
        *,
        label: object = None,
        keep: Names = (),
        on_note: OnNote = None,
        **reading: Any,
    ) -> Any:
        """A frame like `predict`'s, with `baseline`, a column for each effect, and `score`.

        The score is their sum. With three or more classes it is that of the class `label`, or else
        of each row's prediction.
        """
        rows = NewRows.of(data, reading, keep, on_note, "label")
        from riata.model.use.explanation import Explainer

        return as_frame(Explainer(self._scorer, label).tables(rows), data)

    def explain_csv(
        self,
        data: object,
        row: int | None = None,
        *,
        label: object = None,
        keep: Names = (),
        on_note: OnNote = None,
        **reading: Any,
    ) -> Iterator[bytes]:
        """`explain`'s table as pieces of CSV: all of it, or the `row` at this position from 0."""
        rows = NewRows.of(data, reading, keep, on_note, "row", "label")
        from riata.model.use.explanation import Explainer

        return as_csv(Explainer(self._scorer, label).tables(rows, row))

    def waterfall(
        self,
        data: object,
        row: int = 0,
        *,
        label: object = None,
        ax: "Axes | None" = None,
        on_note: OnNote = None,
        **reading: Any,
    ) -> "Axes":
        """Draw the explanation of the `row` at this position, from 0."""
        from riata.plots import waterfall

        rows = NewRows.of(data, reading, (), on_note, "row", "label", "ax")
        from riata.model.use.explanation import Explainer

        return waterfall(**Explainer(self._scorer, label).story(rows, row)._asdict(), ax=ax)

    def evaluate(
        self,
        data: object,
        *others: "Model | Mapping[str, Model]",
        interval: float | None = None,
        **reading: Any,
    ) -> "Evaluation":
        """The error on rows whose outcomes are known, any drift, and whether to refit.

        `others` are models to compare on the same rows, each alone or in a dict by name.
        `interval` is the level whose coverage is checked, by default 0.9.
        """
        from riata.model.use.evaluation import evaluate

        named: dict[str, Model] = {}
        for other in others:
            named |= other if isinstance(other, Mapping) else {f"model {len(named) + 2}": other}
        if not all(isinstance(model, Model) for model in named.values()):
            raise InputError(
                "evaluate compares models, such as riata.load gives. Give a level as interval=0.9."
            )
        rows = NewRows.of(data, reading, (), None, "interval")
        return evaluate(self._scorer, rows, interval, {n: m._scorer for n, m in named.items()})

    def export(self, to: str, table: str | None = None, *, keep: Names = ()) -> str:
        """The text of a Python module, or of a SELECT for "sqlite", "postgres" or "duckdb".

        The SELECT reads `table`, and gives the columns in `keep` and then `prediction`.
        """
        from riata.model.use.export.choice import exported

        return exported(self._scorer, to, table, as_names(keep))

    def invert(
        self,
        data: object,
        interval: float = bands.USUAL_LEVEL,
        *,
        replicates: int = 1,
        by: str | None = None,
        keep: Names = (),
        on_note: OnNote = None,
        **reading: Any,
    ) -> Any:
        """For a model of one number: the x that gives each measured y, with an interval.

        `data` has the target's column, or is one measurement or a list of them. Each is the mean
        of `replicates` readings. Rows with the same label in the column `by` are one sample's.
        """
        from riata.model.use.inversion import Calibration, as_measurements

        source = as_measurements(data, self.record.target.name)
        rows = NewRows.of(source, reading, keep, on_note, "interval", "replicates", "by")
        tables = Calibration(self._scorer, interval).tables(rows, replicates, by)
        return as_frame(tables, source, same_rows=by is None)

    def leverages(self, data: object, **reading: Any) -> Floats:
        """How unusual each row is to an unpenalized fit. The training rows' sum to its terms."""
        rows = NewRows.of(data, reading, (), None)
        return np.concatenate([*bands.leverages(self._scorer, rows)])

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
            "loss_parameters": record.target.parameters,
            "classes": list(record.target.classes) or None,
            "positive_class": record.target.classes[1] if len(record.target.classes) == 2 else None,
            "log_target": record.target.log,
            **as_builtins(record.diagnosis),
            "remedy": self.remedy,
            **as_builtins(record.performance),
            "lambda": estimate.pop("lam"),
            **estimate,
            "odds_ratios": self.odds_ratios,
            "ratios": self.ratios,
            "leading_effects": [
                {"name": e.name, "size": e.size, "phrase": e.phrase} for e in record.effects
            ],
            "stability": self.stability,
            "notes": self.notes,
        } | ({"changes": self.changes} if self.changes else {})

    def summary(self, notes: bool = True) -> str:
        """The verdict, the errors and the leading terms, on one screen."""
        lines = summary_lines(self.record, self.remedy)
        if self.changes:
            lines += ["", "What changed", *wrapped(*self.changes)]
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
