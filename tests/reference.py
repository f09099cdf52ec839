"""Access to outside data sets, which are never committed."""

import os
from pathlib import Path

import pytest

DEFAULT = Path(__file__).parents[2] / "shared" / "data"


def reference_file(name):
    """The path of a reference file such as "tables/ames.csv"; skips the test if it is absent."""
    path = Path(os.environ.get("RIATA_REFERENCE_DATA", DEFAULT)) / name
    if not path.exists():
        pytest.skip(f"{name} is absent: set RIATA_REFERENCE_DATA to the reference data folder")
    return path
