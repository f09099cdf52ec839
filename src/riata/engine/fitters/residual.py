"""Huber and quantile loss, which are fitted about the targets' median in the targets' own unit."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.design import Dataset, Sample
from riata.design.typical import typical_targets
from riata.engine.options import SolveOptions
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.support.errors import InputError


class Location(NamedTuple):
    """What has been taken from the targets, so that it costs no digits; and their typical size."""

    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, data: Dataset, intercept: bool) -> "Location":
        assert data.blocks is not None
        typical = typical_targets(data.blocks, less_offset=True)
        centre = float(np.median(typical)) if intercept else 0.0
        distances = np.abs(typical - centre)
        return cls(centre, float(np.median(distances[distances > 0])) if distances.any() else 1.0)

    def apply(self, data: Dataset) -> Dataset:
        assert data.blocks is not None
        return replace(data, blocks=data.blocks.map(partial(_less, self.centre)))


def check_supported(options: SolveOptions, penalty: Penalty) -> None:
    """Refuse what needs a derivative that the loss lacks."""
    name = options.loss.name
    if options.loss.is_smooth:
        return
    if options.solver != "auto":
        raise InputError(f'solver="{options.solver}" cannot fit {name} loss. Use solver="auto".')
    if not isinstance(penalty, ElasticNet):
        raise InputError(
            f"{name} loss cannot be combined with column_groups or joint. Leave them out, "
            'or use loss="huber".'
        )


def _less(centre: float, sample: Sample) -> Sample:
    targets = sample.targets - centre - (0 if sample.offset is None else sample.offset)
    return replace(sample, targets=targets, offset=None)
