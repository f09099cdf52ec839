"""Imports follow the order of the architecture page, and go round in no cycle at any depth."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "riata"
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")
TABLE = re.findall(r"^\| (`\w+/`[^|]*)\|", PAGE, re.M)
LAYERS = {name: rank for rank, cell in enumerate(TABLE) for name in re.findall(r"`(\w+)/`", cell)}
STAGES = {name: rank for rank, name in enumerate(["schema", *re.findall(r"│  model/(\w+)", PAGE)])}
FILES = {
    ("riata", *path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in PACKAGE.rglob("*.py")
}


def imported(source, package):
    """The file behind each import, also those inside functions and those by a literal name."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names = [each.value for each in node.args[:1] if isinstance(each, ast.Constant)]
        for parts in (tuple(name.split(".")) for name in names if name != "riata.__version__"):
            choices = [parts, (*parts, "__init__"), parts[:-1], (*parts[:-1], "__init__")]
            yield from [file for file in choices if file in FILES][:1]


IMPORTS = [
    (file, other)
    for file, path in FILES.items()
    for other in imported(path.read_text("utf-8"), ".".join(file[:-1]))
]


def among_children(folder, imports):
    """Which of a folder's files and sub-folders import from which."""
    graph, depth = {}, len(folder)
    for file, other in imports:
        if file[:depth] == other[:depth] == folder and file[depth] != other[depth]:
            graph.setdefault(file[depth], set()).add(other[depth])
    return graph


def test_the_page_lists_every_folder():
    assert set(LAYERS) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert set(STAGES) == {path.parent.name for path in PACKAGE.glob("model/*/__init__.py")}


def test_every_form_of_import_is_seen():
    source = (
        "import riata.cli, numpy\nfrom riata import fit\n"
        "def f():\n  from ..model.model import load\n  import_module('riata.plots.canvas')"
    )
    found = ["/".join(file[1:]) for file in imported(source, "riata.design")]
    assert found == ["cli/__init__", "__init__", "model/model", "plots/canvas"]


def test_a_cycle_between_sub_folders_is_seen():
    imports = [(("top", "a", "x"), ("top", "b", "y")), (("top", "b", "z"), ("top", "a", "w"))]
    with pytest.raises(CycleError):
        TopologicalSorter(among_children(("top",), imports)).prepare()


@pytest.mark.parametrize(("folder", "ranks"), [(("riata",), LAYERS), (("riata", "model"), STAGES)])
def test_imports_come_from_above(folder, ranks):
    upward = [
        (child, other)
        for child, others in among_children(folder, IMPORTS).items()
        for other in others
        if child in ranks and other in ranks and ranks[other] >= ranks[child]
    ]
    assert upward == []


@pytest.mark.parametrize("folder", sorted({file[:-1] for file in FILES}), ids="/".join)
def test_no_folder_has_a_cycle(folder):
    graph = among_children(folder, IMPORTS)
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)
