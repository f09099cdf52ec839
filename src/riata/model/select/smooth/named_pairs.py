"""The pairs that `interactions` names."""

from riata.model.options import NONE, FitOptions, as_names
from riata.model.prepare.data import PreparedData
from riata.model.schema.variables import Category, Number
from riata.support.errors import InputError
from riata.support.text import listed
from riata.tables import NameIndex


def pairs_named_by(data: PreparedData, options: FitOptions) -> list[tuple[int, int]] | None:
    """By their inputs. None if they are to be sought."""
    if not options.named_pairs:
        return [] if as_names(options.interactions) in ([NONE], []) else None
    variables, places = data.usable.variables, dict[str, int]()
    inputs: list[Number | Category] = [*variables.numbers, *variables.categories]
    for place, each in enumerate(inputs):
        places[each.name] = place
        places.setdefault(each.column, place)
    index, pairs = NameIndex(places), []
    names = list(places)
    for text in options.named_pairs:
        for item in [text] if _split(text, index) else text.split(","):
            if not (found := _split(item, index)) or len({places[names[k]] for k in found}) < 2:
                raise InputError(
                    f"--interactions has {item!r}, which is not two different predictors "
                    "with a colon "
                    f"between. The predictors are {listed(names, 12)}."
                )
            first, second = sorted(places[names[k]] for k in found)
            pairs.append((first, second))
    return list(dict.fromkeys(pairs))


def _split(text: str, names: NameIndex) -> list[int]:
    """The places of the two names in "A:B", either of which may hold a colon; or none."""
    for colon in (k for k, letter in enumerate(text) if letter == ":"):
        first, second = names.get(text[:colon]), names.get(text[colon + 1 :])
        if first is not None and second is not None:
            return [first, second]
    return []
