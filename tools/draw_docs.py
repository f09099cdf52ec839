"""Redraw docs/images from the pages' own code: python tools/draw_docs.py [PAGE ...]

A Python block that is directly followed by an image draws that image.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

import matplotlib
from matplotlib import pyplot
from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(
    r"^```python\n(.*?)^```$(?:\s*!\[[^\]]*\]\((images/[^)]+)\))?", re.MULTILINE | re.DOTALL
)


def draw(page: Path) -> None:
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    if not any(image for _, image in blocks):
        return
    namespace: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for code, image in blocks:
            exec(code, namespace)
            if image:
                drawn = io.BytesIO()
                pyplot.savefig(drawn, dpi=100)
                # A palette makes the file a third of the size.
                small = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
                small.save(page.parent / image, optimize=True)
            pyplot.close("all")


if __name__ == "__main__":
    matplotlib.use("agg")
    matplotlib.rcParams["figure.figsize"] = (6.4, 4)
    for page in [Path(name).resolve() for name in sys.argv[1:]] or sorted(DOCS.glob("*.md")):
        draw(page)
