"""What is shipped, what it depends on, and that the reference names all of it."""

import ast
import dataclasses
import inspect
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import riata

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "riata"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")


def test_the_wheel_holds_the_whole_package_and_nothing_else(tmp_path):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    (built,) = builder.build(directory=str(tmp_path), versions=["standard"])
    assert Path(built).name == f"riata-{riata.__version__}-py3-none-any.whl"
    with zipfile.ZipFile(built) as wheel:
        names = set(wheel.namelist())
    files = (path for path in PACKAGE.rglob("*") if path.is_file())
    source = {
        f.relative_to(PACKAGE.parent).as_posix() for f in files if "__pycache__" not in f.parts
    }
    assert {name for name in names if ".dist-info/" not in name} == source
    assert {"riata/py.typed", "riata/model/display/report/templates/report.html"} <= names
    assert any(name.endswith("/LICENSE") for name in names)


def test_every_dependency_has_a_lower_bound_to_test():
    requirements = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dask"]
    assert [line for line in requirements if not re.fullmatch(r"\S+>=[\d.]+", line)] == []


def test_modules_load_only_core_dependencies():
    """Optional libraries, such as pandas and Dask, may be imported only inside functions."""
    core = {line.split(">=")[0] for line in PROJECT["dependencies"]}
    core |= {"llvmlite", "markupsafe"}  # The lower halves of Numba and Jinja.
    providers = packages_distributions()
    loaded = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.Import):
                loaded |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                loaded.add(node.module.split(".")[0])
    outside = loaded - sys.stdlib_module_names - {"riata"}
    needed = {providers[name][0].lower().replace("_", "-") for name in outside}
    assert "numpy" in needed
    assert needed <= core


def test_importing_riata_loads_no_heavy_library():
    code = "import sys, riata; print(*{'numpy', 'numba', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def words_in_code(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))


@pytest.mark.parametrize("module", [riata, riata.plots, riata.sklearn], ids=lambda m: m.__name__)
def test_the_reference_has_every_public_name(module):
    _, *headed = re.split(r"^## (.*)$", REFERENCE, flags=re.M)
    sections = dict(zip(headed[::2], headed[1::2], strict=True))
    text = REFERENCE if module is riata else sections[f"`{module.__name__}`"]
    assert set(module.__all__) - words_in_code(text) == set()


@pytest.mark.parametrize("name", riata.__all__)
def test_the_reference_has_every_argument_and_member(name):
    value = getattr(riata, name)
    if not inspect.isclass(value):
        shown = re.search(rf"`{name}(\(.*?\))`", REFERENCE)[1]
        assert re.findall(r"[(, *](\w+)(?=[=,)])", shown) == list(
            inspect.signature(value).parameters
        )
        return
    members = {member for member in vars(value) if not member.startswith("_")}
    if dataclasses.is_dataclass(value):
        members |= {field.name for field in dataclasses.fields(value)}
    internal = {"fits", "single_output", "form"}
    assert members - internal - words_in_code(REFERENCE) == set()


def test_the_reference_has_every_option_of_fit():
    from riata.model.options import FitOptions

    assert {field.name for field in dataclasses.fields(FitOptions)} <= words_in_code(REFERENCE)
