"""Products with look-up tables, against the matrix that they stand for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from riata.design import Standardized
from riata.design.affine import Affine
from riata.design.tabled import Cells, TabledMatrix
from riata.objective.likelihood_block import LikelihoodBlock, block_matrix
from riata.objective.losses import LOSSES


def drawn(rng, rows, tables):
    """Each table has four cells, of which a row draws on two neighbours."""
    lower = 1 + 4 * np.arange(tables) + rng.integers(3, size=(rows, tables))
    places = np.column_stack([np.zeros(rows), lower.repeat(2, axis=1) + np.tile([0, 1], tables)])
    shares = np.column_stack([np.ones(rows), rng.random((rows, 2 * tables))])
    dense = np.zeros((rows, 1 + 4 * tables))
    np.put_along_axis(dense, places.astype(int), shares, axis=1)
    return Cells(places.astype(np.uint16), shares), dense


@pytest.mark.parametrize("rows", [10, 400])
@pytest.mark.parametrize("count", [1, 3, 9, 10])
def test_gram_matrices_under_several_weights(rows, count):
    rng = np.random.default_rng(count)
    (cells, dense), weights = drawn(rng, rows, 5), rng.normal(size=(count, rows))
    exact = np.einsum("ij,ki,il->kjl", dense, weights, dense)
    assert_allclose(list(cells.grams(weights, dense.shape[1])), exact, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize("caution", [0.0, 0.3])
def test_the_hessian_of_several_classes(classes, caution):
    rng = np.random.default_rng(classes)
    (cells, dense), columns = drawn(rng, 400, 3), rng.normal(size=(7, 13))
    mean, inverse, weights = rng.normal(size=7), rng.random(7), rng.random(400)
    design = Affine.of(Standardized(TabledMatrix(cells, columns), mean, inverse), weights, True)
    scores = rng.normal(size=(classes, 400)) * 3
    targets = np.eye(classes)[rng.integers(classes, size=400)].T
    curvature = LOSSES["multinomial"].cautious_curvature(targets, scores.copy(), caution)
    parts = [slice(8 * k, 8 * k + 8) for k in range(classes)]
    found = block_matrix(
        parts, curvature, LikelihoodBlock(design, [design] * classes, targets, weights, None)
    )

    Z = np.column_stack([(dense @ columns.T - mean) * inverse, np.ones(400)])
    mu = np.exp(scores) / np.exp(scores).sum(axis=0)
    mu = np.maximum(mu, caution * np.abs(targets - mu))
    mu /= mu.sum(axis=0)
    bends = np.eye(classes)[..., None] * mu - mu[:, None] * mu
    exact = np.einsum("kmi,i,ia,ib->kamb", bends, weights, Z, Z).reshape(found.shape)
    assert_allclose(found, exact, atol=1e-10)
