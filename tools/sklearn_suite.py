"""Run the linear-model tests that ship inside the installed scikit-learn against riata.sklearn.

    python tools/sklearn_suite.py [pytest options, such as -k ridge]

Each public name that Riata provides is replaced in scikit-learn before its tests are imported.
Only tests that use such a name are run. Riata gives no deprecation or iteration warnings, so
`pytest.warns` is made optional: a test then goes on to check its numbers. Tests that fail on
purpose are listed, with the reason, in sklearn_differences.toml; the script exits with 0 if no
other fails.
"""

import inspect
import os
import re
import sys
import tomllib
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from sklearn import linear_model
from sklearn.linear_model import _logistic

import riata.sklearn

NAMES = [name for name in riata.sklearn.__all__ if hasattr(linear_model, name)]
ANY_NAME = re.compile(rf"\b({'|'.join(NAMES)})\b")
FILES = [
    "tests/test_base.py",
    "tests/test_common.py",
    "tests/test_coordinate_descent.py",
    "tests/test_sparse_coordinate_descent.py",
    "tests/test_least_angle.py",
    "tests/test_ridge.py",
    "tests/test_logistic.py",
    "tests/test_huber.py",
    "tests/test_quantile.py",
    "_glm/tests/test_glm.py",
]
DIFFERENCES = tomllib.loads(Path(__file__).with_name("sklearn_differences.toml").read_text())


def replace_names(modules):
    """Returns the patch, which can be undone."""
    patch = pytest.MonkeyPatch()
    for module in modules:
        for name in vars(module).keys() & NAMES:
            patch.setattr(module, name, getattr(riata.sklearn, name))
    return patch


def supply_private_names():
    """The GLM tests build their exact answers from the estimator's private loss."""
    for name in ("PoissonRegressor", "GammaRegressor", "TweedieRegressor"):
        getattr(riata.sklearn, name)._get_loss = getattr(linear_model, name)._get_loss


def drop_newer_parameter():
    """A test hands `get_params()`, with 1.10's `alpha`, to a private function of 1.9."""
    score = _logistic._log_reg_scoring_path
    if "alpha" not in inspect.signature(score).parameters:
        _logistic._log_reg_scoring_path = lambda *args, alpha=None, **rest: score(*args, **rest)


def uses_riata(item):
    source = inspect.getsource(item.function)
    body = source[source.index("def ") :]
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return ANY_NAME.search(f"{body} {parameters}")


class Selection:
    def pytest_collection(self):
        """Some tests import from private modules, which scikit-learn's other classes also use."""
        homes = {inspect.getmodule(getattr(linear_model, name)) for name in NAMES}
        replace_names([linear_model])
        self.private = replace_names(homes)

    def pytest_collection_modifyitems(self, items):
        self.private.undo()
        items[:] = filter(uses_riata, items)
        for item in items:
            for reason, patterns in DIFFERENCES.items():
                names = (item.name, item.originalname)
                if any(fnmatchcase(name, pattern) for name in names for pattern in patterns):
                    item.add_marker(pytest.mark.xfail(reason=reason))


def main():
    supply_private_names()
    drop_newer_parameter()
    pytest.warns = lambda *_, **__: warnings.catch_warnings(record=True, action="always")
    folder = Path(linear_model.__file__).parent
    # Neither this project's pytest settings nor its caches belong in scikit-learn's folder.
    options = ["-q", "-c", os.devnull, "-p", "no:cacheprovider"]
    options += ["--rootdir", str(folder), "--confcutdir", str(folder.parent), "--disable-warnings"]
    files = [str(folder / name) for name in FILES]
    return pytest.main([*options, *files, *sys.argv[1:]], plugins=[Selection()])


if __name__ == "__main__":
    sys.exit(main())
