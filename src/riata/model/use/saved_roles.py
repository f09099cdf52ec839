"""The columns that had a role in the fit, as a saved model knows them."""

from typing import cast

from riata.model.options import ROLES
from riata.model.schema.record import Record
from riata.tables import Column, Kind


def role_columns(record: Record) -> dict[str, Column]:
    """How to read the target, the weights and the like. Version 1 kept only their names."""
    if record.training is not None:
        return record.training.roles
    target, kinds = record.target, {each["name"]: each["kind"] for each in record.reading.columns}
    names = {role: name for name, role in record.reading.roles.items() if role in ROLES}
    of_target = {str: "category", bool: "boolean"}.get(type((target.classes or [0])[0]), "number")
    kinds[target.name] = of_target
    return {
        role: Column(name, cast(Kind, kinds.get(name, "number")))
        for role, name in (names | {"target": target.name}).items()
    }
