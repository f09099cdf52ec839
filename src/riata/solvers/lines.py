"""X as flat arrays, for kernels that visit one row or one column at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design import Matrix
from riata.design.dense.matrix import DenseMatrix
from riata.support.arrays import Indices


class Lines(NamedTuple):
    """Line k is values[starts[k]:starts[k + 1]], at the same stretch of `places`.

    Dense lines have no places. Numba settles `places is None` when it compiles, so one kernel
    serves both kinds at full speed.
    """

    starts: Indices
    places: NDArray[Any] | None
    values: NDArray[Any]

    def take(self, lines: slice) -> "Lines":
        return Lines(self.starts[lines.start : lines.stop + 1], self.places, self.values)

    @classmethod
    def dense(cls, array: NDArray[Any]) -> "Lines":
        """The rows of an array, which is copied only if they are not contiguous."""
        return cls(np.arange(len(array) + 1) * array.shape[1], None, array.ravel())

    @classmethod
    def of(cls, blocks: list[Matrix], by_row: bool) -> "Lines":
        """The rows or the columns of some row blocks, taken together."""
        if isinstance(blocks[0], DenseMatrix):
            arrays = [block.dense_rows(slice(None)) for block in blocks]
            array = arrays[0] if len(arrays) == 1 else np.vstack(arrays)
            return cls.dense(array if by_row else array.T)

        from scipy import sparse

        from riata.design.sparse.matrix import SparseMatrix

        held = [block for block in blocks if isinstance(block, SparseMatrix)]
        parts = [block.by_row if by_row else block.by_column for block in held]
        whole = parts[0] if len(parts) == 1 else sparse.vstack(parts)
        whole = whole.tocsr() if by_row else whole.tocsc()
        places = whole.indices.view(f"u{whole.indices.itemsize}")
        return cls(whole.indptr.astype(np.intp), places, whole.data)
