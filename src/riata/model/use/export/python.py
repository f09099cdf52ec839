"""A model as a Python module: the text of `runtime.py`, with the model's numbers written in."""

import pprint
from importlib.resources import files

import msgspec

from riata import __version__
from riata.model.use.export.cells import GAP_WORDS, TRUTHS
from riata.model.use.export.recipe import Recipe

# Users' text appears only in MODEL, as Python's own literals, so none of it can become code.
_HEADING = f'''"""A model from Riata {__version__}. It needs only Python 3.11 or later.

`predict(row)` takes a dict from column names to numbers, labels, booleans and dates, with None for
a gap. For classes, `probabilities(row)` gives each one's. The fitted values are in MODEL.
"""

'''


def python_module(recipe: Recipe) -> str:
    parts = msgspec.to_builtins(recipe) | {"gap_words": GAP_WORDS, "truths": TRUTHS}
    literal = pprint.pformat(parts, width=100, compact=True, sort_dicts=False)
    code = files(__package__).joinpath("runtime.py").read_text("utf-8")
    before, after = code.split("MODEL: Part = {}\n\n")
    # In ASCII, it survives any terminal or editor that it passes through.
    literal = literal.encode("ascii", "backslashreplace").decode()
    return f"{_HEADING}{before}{after}\n\nMODEL: Part = {literal}\n"
