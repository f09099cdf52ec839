"""The table of terms: for each column of a design, what it is a function of and what it goes with.

Curves, penalties on groups, names and explanations all read it. It is held as arrays, because a
design may have a million terms.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from riata.support.arrays import Indices, Mask

NO_INPUT = -1


class TermKind(IntEnum):
    VALUE = 0  # a number, or one function of its basis
    GAP = 1  # 1 where the number is missing
    LEVEL = 2  # 1 where a category is in one slot
    FEATURE = 3  # a sparse feature
    PAIR = 4  # one cell of a table over two inputs


@dataclass(frozen=True)
class TermTable:
    """Each field has an entry for each term.

    Attributes:
        inputs: (terms, 2). Inputs are numbered through the numbers, the categories and then the
            sparse features. The second is `NO_INPUT` unless the term is of a pair.
        functions: Which function of the input's basis it is, or which slot.
        groups: Terms with the same inputs share a group: they are one effect. A single
            input's group has its number, and the pairs' come after those.
    """

    kinds: Indices
    inputs: Indices
    functions: Indices
    groups: Indices

    @classmethod
    def of_inputs(cls, kind: TermKind, inputs: Indices, sizes: Indices | int = 1) -> Self:
        """`sizes` terms in a row for each of these inputs."""
        sizes = np.broadcast_to(sizes, len(inputs)).astype(np.intp)
        own = inputs.repeat(sizes)
        functions = np.arange(len(own)) - (sizes.cumsum() - sizes).repeat(sizes)
        both = np.column_stack([own, np.full(len(own), NO_INPUT)])
        return cls(np.full(len(own), int(kind)), both, functions, own)

    @classmethod
    def of_pair(cls, first: int, second: int, size: int, group: int) -> Self:
        kinds, groups = np.full(size, int(TermKind.PAIR)), np.full(size, group)
        return cls(kinds, np.tile([first, second], (size, 1)), np.arange(size), groups)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        fields = (vars(part).values() for part in parts)
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def __len__(self) -> int:
        return len(self.kinds)

    def are(self, kind: TermKind) -> Mask:
        return np.asarray(self.kinds == kind)

    def of_marked(self, marks: Mask) -> Mask:
        """The terms whose inputs are all marked."""
        return np.asarray(np.append(marks, True)[self.inputs].all(axis=1))
