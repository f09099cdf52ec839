"""Every page's examples run, in order, in one namespace and an empty folder."""

import os
import re
import subprocess
import sys
import sysconfig
import types
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)")


def run_commands(block):
    """Run the lines that call riata. Others, such as installing it, are left out."""
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("riata "):
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", line],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, f"{line}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    module = types.ModuleType("examples")
    monkeypatch.setitem(sys.modules, "examples", module)
    text = page.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        language, block = match.groups()
        if language == "python":
            # The blank lines make a traceback point at the page's own line numbers.
            source = "\n" * text.count("\n", 0, match.start(2)) + block
            exec(compile(source, str(page), "exec"), vars(module))
            pyplot.close("all")
        elif language == "sh":
            run_commands(block)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for name, anchor in LINK.findall(prose):
        assert (target := page.parent / (name or page.name)).exists()
        assert not anchor or anchor in anchors(target)
