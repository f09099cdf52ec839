"""Each folder imports only from those above it in the architecture page's table."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "riata"
TABLE = re.findall(r"^\| (`\w+/`[^|]*)\|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
LAYERS = {name: rank for rank, cell in enumerate(TABLE) for name in re.findall(r"`(\w+)/`", cell)}


def imported_folders(source, package):
    """What follows `riata.` in each import, including those inside functions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            top, folder, *_ = [*name.split("."), "__init__"]
            if top == "riata" and folder != "__version__":
                yield folder


def test_the_table_lists_every_folder():
    assert set(LAYERS) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}


def test_every_form_of_import_is_seen():
    source = "import riata.cli, numpy\nfrom riata import fit\ndef f():\n  from ..model import load"
    assert list(imported_folders(source, "riata.design")) == ["cli", "fit", "model"]


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_come_from_above(folder):
    allowed = {folder} | {name for name, rank in LAYERS.items() if rank < LAYERS[folder]}
    breaches = [
        f"{path.relative_to(PACKAGE)} imports riata.{name}"
        for path in (PACKAGE / folder).rglob("*.py")
        for name in imported_folders(
            path.read_text("utf-8"), ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        )
        if name not in allowed
    ]
    assert breaches == []
