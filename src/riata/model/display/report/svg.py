"""Matplotlib figures as images inside a page, made without pyplot or any global setting."""

import base64
import io
import re
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter

from riata.plots import ticks
from riata.plots.canvas import GREY, INK

# Half of a desktop page at full size, and still legible on a phone.
_INCHES = (4.5, 3.3)
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def image(draw: Callable[[Axes], object]) -> str:
    """What `draw` puts on new axes, as a data URL of SVG."""
    figure = Figure(_INCHES, facecolor="white")
    ax, file = figure.add_subplot(facecolor="white"), io.BytesIO()
    with np.errstate(all="ignore"):
        draw(ax)
        for each in figure.axes:
            _restyle(each)
        # One measurement of the labels, where a constrained layout makes several and draws twice.
        TightLayoutEngine(pad=0.6).execute(figure)
        figure.savefig(file, format="svg", facecolor="white", metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(_compact(file.getvalue())).decode()


def _restyle(ax: Axes) -> None:
    """Dark on white whatever the caller's style, and plain numbers on logarithmic axes."""
    ax.grid(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelcolor=INK)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set(color=INK, fontsize=10)
        if axis.get_scale() == "log" and isinstance(axis.get_major_formatter(), LogFormatter):
            ticks.plain_numbers(axis)
    if (legend := ax.get_legend()) is not None:
        legend.get_frame().set_facecolor("white")
        for text in legend.get_texts():
            text.set(color=INK, fontsize=9)
    for text in ax.findobj(Text):
        text.set_usetex(False)


def _compact(svg: bytes) -> bytes:
    """Smaller, and the same each time: Matplotlib salts its identifiers at random."""
    numbers: dict[bytes, int] = {}
    svg = re.sub(
        rb'(?<=["#])(?:[mp]|image|C\w+_)[0-9a-f]{10}\b',
        lambda found: b"i%d" % numbers.setdefault(found[0], len(numbers)),
        svg[svg.index(b"<svg") :],
    )
    svg = re.sub(rb'( [xy]="-?\d+\.\d)\d+', rb"\1", svg)
    # Each of a thousand dots repeats one style, which a class says once.
    styles: dict[bytes, int] = {}
    svg = re.sub(
        rb'style="([^"]*)"',
        lambda found: b'class="s%d"' % styles.setdefault(found[1], len(styles)),
        svg,
    )
    sheet = b"".join(b".s%d{%s}" % (number, style) for style, number in styles.items())
    return re.sub(rb"\s+", b" ", svg.replace(b"</style>", sheet + b"</style>", 1))
