"""Arrays are paired by position, so pandas labels that say otherwise are refused."""

from collections.abc import Mapping
from typing import Any

from riata.support.errors import InputError


def labels_of(values: Any) -> Any:
    """The index of a pandas object in memory, or None."""
    in_memory = hasattr(values, "iloc") and not hasattr(values, "__dask_graph__")
    return values.index if in_memory else None


def check_same_order(labels: Mapping[str, Any], what: str = "rows") -> None:
    """Refuse the same labels in two orders, where either pairing may be the one that is meant.

    Different labels, as after `reset_index` on one side, can only be meant by position.
    """
    present = [(name, index) for name, index in labels.items() if index is not None]
    for k, (name, index) in enumerate(present):
        for first, reference in present[:k]:
            if len(index) != len(reference) or index.equals(reference):
                continue
            if index.isin(reference).all() and reference.isin(index).all():
                axis = "columns" if what == "columns" else "index"
                raise InputError(
                    f"{name} has the labels of {first}'s {what}, but in another order. To pair "
                    f"them by label, pass {name}.loc[{first}.{axis}]; by position, "
                    f"{name}.to_numpy()."
                )


def check_row_order(**arrays: Any) -> None:
    labelled = [name for name, values in arrays.items() if hasattr(values, "iloc")]
    if len(labelled) > 1:
        check_same_order({name: labels_of(arrays[name]) for name in labelled})
