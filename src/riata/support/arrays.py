"""Array types, and the checks that every numeric argument gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.support.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = 2.0**-52

_first_row = ContextVar("first_row", default=0)


def as_numeric(values: object, name: str) -> NDArray[Any]:
    """`values` as an array of a real dtype that kernels accept, without a copy where possible."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    if hasattr(values, "iloc") and hasattr(values, "columns"):
        frame: Any = values  # pandas would mix numbers with booleans as Python objects.
        if len({*frame.dtypes}) > 1 and all(dtype.kind in "biuf" for dtype in frame.dtypes):
            values = frame.to_numpy(np.float64, na_value=np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is ragged: give every row the same length.") from error
    kind = array.dtype.kind
    if kind == "b":
        return array.view(np.uint8)
    if kind in "iuf":
        usable = array.dtype.isnative and array.dtype.char not in "eg"
        return array if usable else array.astype(np.float64)
    if kind in "OUS":
        return _parse_objects(array, name)
    raise InputError(f"{name} has dtype {array.dtype}. Convert it to real numbers.")


def _parse_objects(array: NDArray[Any], name: str) -> Floats:
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        for index, value in np.ndenumerate(array):
            try:
                float(value)
            except (TypeError, ValueError):
                raise InputError(
                    f"{name} has {str(value)!r}{place(*index)}, which is not a number. "
                    "Encode it as a number, or use riata.fit, which reads categories and gaps."
                ) from None
        raise


def as_floats(values: object, name: str) -> Floats:
    """`values` as a contiguous float64 array of finite numbers."""
    array = np.asarray(as_numeric(values, name), dtype=np.float64, order="C")
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < array.size:
        index = tuple(np.argwhere(~finite)[0])
        raise not_finite(name, array[index], index)
    return array


def not_finite(name: str, value: float, index: tuple[int, ...]) -> InputError:
    """The error for a NaN or an infinity at `index`."""
    what = "NaN" if np.isnan(value) else "infinity"
    return InputError(f"{name} has {what}{place(*index)}. Drop that row or fill in the value.")


@contextmanager
def rows_counted_from(first_row: int) -> Iterator[None]:
    """Inside, the arrays are a block of a larger whole, and errors name the row of that whole."""
    token = _first_row.set(first_row)
    try:
        yield
    finally:
        _first_row.reset(token)


def place(*index: int) -> str:
    """A row, or a row and a column, in the words of an error."""
    axes = (("row", _first_row.get()), ("column", 0))
    parts = [f"{axis} {first + i}" for (axis, first), i in zip(axes, index, strict=False)]
    return f" at {', '.join(parts)} (counting from 0)" if parts else ""


def per_row(values: object, name: str, rows: int, most_dimensions: int = 1) -> Floats:
    """Finite numbers, with one entry for each row of X."""
    array = as_floats(values, name)
    if not 1 <= array.ndim <= most_dimensions or 0 in array.shape[1:]:
        raise InputError(f"{name} has shape {array.shape}. Give one value for each row of X.")
    check_length(array, name, rows)
    return array


def check_length(values: Any, name: str, rows: int) -> None:
    if len(values) != rows:
        raise InputError(
            f"X has {rows} rows but {name} has {len(values)}. Give one value for each row of X."
        )
