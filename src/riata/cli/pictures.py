"""A picture as the bytes of a file, drawn without pyplot or a screen."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path

from matplotlib.figure import Figure

from riata.support.errors import InputError

_FORMATS = ("png", "svg", "pdf")
_WIDTH, _MARGINS, _LINE = 7.5, 1.0, 0.32  # inches


def picture(draw: Callable[..., object], name: str) -> Iterator[bytes]:
    """What `draw(ax=...)` draws, as tall as its labels need. The name's ending is the format."""
    if (form := Path(name).suffix[1:].lower()) not in _FORMATS:
        raise InputError(f"--plot is {name!r}. End its name with .png, .svg or .pdf.")
    figure, file = Figure(layout="constrained"), io.BytesIO()
    draw(ax=(ax := figure.add_subplot()))
    figure.set_size_inches(_WIDTH, _MARGINS + _LINE * len(ax.get_yticks()))
    figure.savefig(file, format=form, dpi=150)
    yield file.getvalue()
