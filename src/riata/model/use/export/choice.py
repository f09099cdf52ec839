"""Which export is asked for."""

from collections.abc import Sequence

from riata.model.prediction import RowPredictor
from riata.model.use.export.python import python_module
from riata.model.use.export.recipe import recipe_of
from riata.support.errors import InputError

_FORMS = ("sqlite", "postgres", "duckdb", "python")


def exported(predictor: RowPredictor, to: str, table: str | None, keep: Sequence[str]) -> str:
    if to not in _FORMS:
        raise InputError(f"--to is {to!r}. Choose from {', '.join(_FORMS)}.")
    if to == "python":
        if keep:
            raise InputError("--keep is for SQL. A Python module is given its rows.")
        return python_module(recipe_of(predictor))
    if not isinstance(table, str):
        raise InputError(f"--to {to} needs --table NAME, the table or view that has the rows.")
    from riata.model.use.export.sql import select_statement  # Only this needs SQLGlot.

    return select_statement(recipe_of(predictor), to, table, keep)
