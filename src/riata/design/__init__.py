"""What X is: dense, sparse or row blocks, with its standardized view and mergeable moments."""

from riata.design.blocks.blocks import Blocks, LocalBlocks
from riata.design.dataset import Dataset
from riata.design.matrix import Matrix
from riata.design.moments.from_columns import moments_of_columns
from riata.design.moments.moments import Moments, moments_of
from riata.design.sample import Sample, as_matrix
from riata.design.standardized import Scaling, Standardized, scaling_of

__all__ = [
    "Blocks",
    "Dataset",
    "LocalBlocks",
    "Matrix",
    "Moments",
    "Sample",
    "Scaling",
    "Standardized",
    "as_matrix",
    "moments_of",
    "moments_of_columns",
    "scaling_of",
]
