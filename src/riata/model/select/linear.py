"""A linear model, or one with a named basis: tuned, and fitted."""

from dataclasses import dataclass

from riata.generalization.tuning.nested import Validation
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.select.learner import Candidate, CandidateFit
from riata.model.select.search import Search, is_tuned
from riata.support.threads import parallel_map


@dataclass(frozen=True)
class LinearChoice:
    """The chosen candidate, and how it was chosen.

    Attributes:
        chosen, final: The winning candidate at its lam, and its fit to all the training rows.
        outer: For each held-out split, the fit that tuning chose without seeing it.
        stability: If asked for, how often the lasso selects each term.
    """

    search: Search
    candidates: list[Candidate]
    validation: Validation[Candidate]
    chosen: Candidate
    final: CandidateFit
    outer: list[CandidateFit]
    stability: dict[str, float] | None

    @property
    def data(self) -> PreparedData:
        return self.search.data

    @property
    def tuned_degree(self) -> bool:
        return self.candidates[0].degree != self.candidates[-1].degree


def choose_linear(data: PreparedData, options: FitOptions) -> LinearChoice:
    """Tune inside each held-out split, then once more for the final model."""
    search, plan = Search(data, options.metric), data.plan
    learner = search.learner
    if not is_tuned(options):  # If there is no such fit, say so before any other work.
        learner.fit(search.candidates(options)[0], plan.final)
    candidates, validation = search.validate(options, plan, "Cross-validating")
    chosen = search.trimmed(validation.final.candidate.at(validation.final.lam_index), options)
    final = learner.fit(chosen, plan.final)
    outer = parallel_map(
        lambda pair: learner.fit(pair[0].candidate.at(pair[0].lam_index), pair[1].train),
        zip(validation.choices, plan.outer, strict=True),
        learner.work(chosen) * len(plan.outer),
    )
    shares = None
    if options.stability:
        from riata.model.select.stability import selection_shares

        shares = selection_shares(search, candidates, chosen, options)
    return LinearChoice(search, candidates, validation, chosen, final, outer, shares)
