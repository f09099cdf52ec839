"""A few evenly spread targets, from which to take a rough centre and scale in one pass."""

from functools import partial

import numpy as np

from riata.design.blocks.blocks import Blocks
from riata.design.sample import Sample
from riata.support.arrays import Floats

# Enough to place a median within a few hundredths of the spread.
_MOST = 4096


def typical_targets(blocks: Blocks[Sample], less_offset: bool) -> Floats:
    """Those of the first output, in rows with weight."""
    return blocks.reduce(partial(_targets, less_offset), lambda *two: _thinned(np.append(*two)))


def _targets(less_offset: bool, sample: Sample) -> Floats:
    rows = _thinned(np.flatnonzero(sample.row_weights()))
    shift = sample.offset[rows, 0] if less_offset and sample.offset is not None else 0
    targets: Floats = sample.targets[rows, 0] - shift
    return targets


def _thinned(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _MOST + 1]
