"""Times Riata against its peers. Run `make bench`, or `python -m benchmarks --help`."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "benchmarks"
