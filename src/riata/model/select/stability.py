"""How often the lasso selects each term."""

from collections.abc import Sequence

import numpy as np

from riata.generalization.folds.plans import FoldSet, FoldSplit, each_in_turn
from riata.generalization.tuning.stability import selection_frequency
from riata.model.options import FitOptions
from riata.model.select.learner import Candidate
from riata.model.select.named_terms import term_names
from riata.model.select.search import Search, is_tuned
from riata.support.arrays import Mask

# Each half of the rows is tuned on at most this many splits.
_STABILITY_SPLITS = 5


def selection_shares(
    search: Search, candidates: list[Candidate], chosen: Candidate, options: FitOptions
) -> dict[str, float]:
    """How often the lasso keeps each term when it is tuned and fitted again on half the rows.

    The lam of least error lets in most terms that are only noise, so this takes the 1se rule's.
    """
    data, board = search.data, search.board
    lassos = [c for c in candidates if c.l1_ratio and c.degree == chosen.degree] or [chosen]

    def tuned(splits: Sequence[FoldSplit]) -> Candidate:
        if is_tuned(options):
            board.score(lassos, splits, "")
        choice = board.choose(lassos, splits if is_tuned(options) else (), "1se")
        return search.trimmed(choice.candidate.at(choice.lam_index), options)

    chosen = tuned(data.plan.tuning)

    def selected(folds: FoldSet) -> Mask:
        splits = each_in_turn(folds, -(-len(folds) // _STABILITY_SPLITS))
        half = search.learner.fit(tuned(splits) if splits else chosen, folds)
        mask = np.zeros(chosen.expansion.width, dtype=bool)
        mask[half.encoding.sources[half.terms[half.coefs.any(axis=(1, 2))]]] = True
        return mask

    shares = selection_frequency(selected, data.plan.final, options.stability or 0, options.seed)
    encoding = search.learner.fit(chosen, data.plan.final).encoding
    names = term_names(data.usable.variables, encoding)
    pairs = zip(names, shares[encoding.sources].tolist(), strict=True)
    return {name: share for name, share in pairs if share > 0}
