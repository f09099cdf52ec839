"""Intervals for the terms that a lasso selected, which allow for that selection."""

from dataclasses import replace

import numpy as np

from riata.design import Dataset
from riata.generalization.folds.assignment import FoldedData
from riata.generalization.selection_intervals import split_intervals
from riata.model.options import FitOptions
from riata.model.schema.record import TermInterval
from riata.model.select.linear import LinearChoice
from riata.model.select.named_terms import term_names
from riata.support.errors import InputError


def term_intervals(linear: LinearChoice, options: FitOptions) -> dict[str, TermInterval]:
    """A term that half the rows cannot estimate, beside the others, has none."""
    data, final, learner = linear.data, linear.final, linear.search.learner
    if data.roles.groups or data.roles.time or linear.chosen.degree > 1:
        raise InputError(
            "--selection-intervals needs independent rows and straight terms. Leave out --groups "
            "and --time, or give them as none, and use --degree 1."
        )
    if not len(selected := final.terms[final.coefs.any(axis=(1, 2))]):
        return {}
    encoding, dataset = learner.training_data(linear.chosen)
    assert dataset.sample is not None
    present, folds = np.unique(data.training_rows().folds, return_inverse=True)
    weights = data.training_rows().weights * data.mean_weight if data.weighted else None
    sample = replace(dataset.sample, folds=folds, weights=weights)
    folded = FoldedData.numbered(Dataset.of(sample, dataset.single_output), len(present))
    found = split_intervals(
        folded, learner.options(linear.chosen, encoding), selected, seed=options.seed
    )
    names = term_names(data.usable.variables, encoding)
    table = np.transpose([found.lower, found.upper, found.p_values])
    return {
        names[term]: TermInterval(*row.tolist())
        for term, row in zip(selected.tolist(), table, strict=True)
        if np.isfinite(row).all()
    }
