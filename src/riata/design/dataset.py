"""What the engine fits: rows in memory, rows in blocks, or only their moments."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design.blocks.blocks import Blocks, LocalBlocks
from riata.design.moments.moments import Moments, moments_of
from riata.design.moments.training import TrainingRows
from riata.design.sample import Sample


@dataclass(slots=True)
class Dataset:
    """At least one of `blocks` and `moments` is present."""

    rows: int  # of positive weight
    columns: int
    outputs: int
    single_output: bool  # Results then have no axis of outputs.
    blocks: Blocks[Sample] | None = None
    moments: Moments | None = None
    classes: NDArray[Any] | None = None
    names: list[object] | None = None  # of a frame's columns
    has_offset: bool = False  # Predictions then need one too.

    @classmethod
    def of(
        cls, sample: Sample, single_output: bool = True, classes: NDArray[Any] | None = None
    ) -> "Dataset":
        """A sample in memory."""
        rows, columns = sample.matrix.shape
        if sample.weights is not None:
            rows = int(np.count_nonzero(sample.weights))
        outputs = sample.targets.shape[1]
        return cls(rows, columns, outputs, single_output, LocalBlocks([sample]), None, classes)

    @classmethod
    def of_moments(
        cls,
        moments: Moments,
        single_output: bool = True,
        blocks: Blocks[Sample] | None = None,
        classes: NDArray[Any] | None = None,
    ) -> "Dataset":
        """Moments, and the blocks that they came from if those can be read again."""
        _, variables, columns = moments.covariance.shape
        rows = int(moments.rows.sum())
        return cls(rows, columns, variables - columns, single_output, blocks, moments, classes)

    @property
    def sample(self) -> Sample | None:
        """All the rows, if they are in memory, as methods that work by column need."""
        if isinstance(self.blocks, LocalBlocks) and len(self.blocks.blocks) == 1:
            sample: Sample = self.blocks.blocks[0]
            return sample
        return None

    @property
    def has_quick_moments(self) -> bool:
        """Whether `fold_moments` needs no pass over all the rows."""
        return self.moments is not None or isinstance(self.blocks, TrainingRows)

    def fold_moments(self, folds: int = 1) -> Moments:
        """The moments that are held, or else those of one pass over the rows."""
        if self.moments is not None:
            return self.moments
        assert self.blocks is not None
        if folds == 1 and isinstance(self.blocks, TrainingRows):
            return self.blocks.moments()
        return self.blocks.reduce(partial(moments_of, folds=folds), Moments.merge)
