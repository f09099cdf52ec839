"""The table of terms describes the columns that an expansion builds."""

import numpy as np
from scipy import sparse

from riata.features import Polynomial
from riata.features.expansion import Curve, Expansion, Predictors
from riata.features.terms import TermKind


def test_a_column_moves_only_with_its_own_input():
    expansion = Expansion(
        np.zeros(2), [Curve(Polynomial(1, 3), 3), None], np.array([1]), np.array([3]), 2
    )
    terms = expansion.terms
    assert terms.groups.tolist() == [0, 0, 0, 1, 1, 2, 2, 2, 3, 4]
    assert terms.functions.tolist() == [0, 1, 2, 0, 0, 0, 1, 2, 0, 0]
    assert np.flatnonzero(terms.are(TermKind.GAP)).tolist() == [4]

    def row(a=2.0, b=3.0, slot=0, c=1.0, d=1.0):
        predictors = Predictors(np.array([[a, b]]), np.array([[slot]]), sparse.csr_array([[c, d]]))
        return expansion.matrix(predictors).toarray()[0]

    for place, change in enumerate([{"a": 5}, {"b": np.nan}, {"slot": 1}, {"c": 4}, {"d": 4}]):
        assert set(terms.inputs[row(**change) != row(), 0]) == {place}
