"""The verdict, its evidence in words, and a remedy that has been tried."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from riata.generalization.scores.verdict import Judgement, Label, Rival, compare
from riata.model.judge.classes import RARE
from riata.model.judge.heldout import HeldOutResults
from riata.model.judge.remedy import command_for
from riata.model.judge.rivals import UNFIXED, UNPENALIZED_ALONE, RivalModel
from riata.model.judge.unusual_rows import unusual_rows
from riata.model.options import FitOptions
from riata.model.schema.record import Diagnosis, Performance, RivalError
from riata.model.select.search import is_tuned
from riata.model.select.stage import select
from riata.model.select.wild_targets import wild_fold_errors
from riata.support.errors import InputError
from riata.support.text import counted, figure

# A good model that removes less than this share of the error is said to have a weak signal.
_WEAK = 0.25
# The same by concordance, since even a good model removes little of a partial likelihood.
_WEAK_RANKING = 0.65
# Other columns add little beside the unpenalized ones if they remove less than this share.
_LITTLE = 0.02
# An AUC this high is no accident, if its interval also leaves out ½.
_CLEAR_RANKING = 0.7
# By chance, concordance strays from ½ by about 0.33/√events. This is three times that.
_CLEAR_CONCORDANCE = 1.0
# A line through a curve's two ends can lose to the mean, but not by this factor.
_WILD = 3.0


class _Finding(NamedTuple):
    label: Label
    evidence: str
    changes: dict[str, Any] | None = None  # to the options, as a remedy


@dataclass
class Diagnoser:
    """`results` are for all rows, and `on_sample` for those on which the `rivals` were tried."""

    results: HeldOutResults
    on_sample: HeldOutResults
    performance: Performance
    rivals: list[RivalModel]
    shape_errors: dict[str, float]
    options: FitOptions

    def diagnose(self) -> tuple[Diagnosis, str | None]:
        """Also the remedy with its paths in full."""
        results, data = self.results, self.results.data
        if not results.tested_rows:
            return Diagnosis(
                "no signal", "One row leaves nothing to test the model on.", None, []
            ), None
        self._errors = {data.target.baseline: results.pooled(results.baseline_errors)}
        self._errors |= {r.name: self.on_sample.pooled(r.fold_errors) for r in self.rivals}
        label, evidence, changes = self._finding()
        if unusual := unusual_rows(results):
            evidence = f"{evidence} {unusual.sentence}"
            if unusual.steer:
                label, evidence, changes = "no signal", unusual.sentence, None
        shared = remedy = None
        if changes:
            better = data.origin, data.target.name, replace(self.options, **changes)
            shared, remedy = command_for(*better, shareable=True), command_for(*better)
        errors = [RivalError(*pair) for pair in self._errors.items()]
        return Diagnosis(label, evidence, shared, errors), remedy

    def _finding(self) -> _Finding:
        target, performance = self.results.data.target, self.performance
        ours, plain = self.results.error, self._errors[target.baseline]
        if not plain and target.follow_up:
            why = "No held-out event had another row at risk, so the model could not be tested."
            return _Finding("no signal", why)
        if not plain:
            return _Finding(
                "no signal", "The target is the same in every row, so there is nothing to explain."
            )
        if beaten := self._beaten_by_a_rival():
            return beaten
        wild = self._wild_error(ours, plain)
        found, gain = self._compare(self.results, []), 1 - (ours - wild) / (plain - wild)
        against = (
            f"held-out {self._error_name} is {self._shown(ours)}, against {self._shown(plain)}"
        )
        low, high = performance.auc_interval or (0.0, 1.0)
        ranks = low > 0.5 and (performance.auc or 0) >= _CLEAR_RANKING
        ranks |= gain > 0 and self._is_concordant()
        retune = (
            None if is_tuned(self.options) else {"penalty": "auto", "l1_ratio": None, **UNFIXED}
        )
        if ranks and gain <= 0:
            why = (
                "The model ranks the rows well, but its probabilities are too extreme: its "
                f"{against}"
            )
            return _Finding("overfit", f"{why} for {target.baseline}.", retune)
        if found.label == "overfit":
            return _Finding(
                "overfit", f"The model does worse than {target.baseline}: its {against}.", retune
            )
        if found.label == "no signal" and not ranks:
            groups = self._groups()
            rows = counted(performance.heldout_rows, "held-out row") + groups
            verb = "does no better than" if gain < -_LITTLE else "cannot be told from"
            luck = f" With so few, the AUC could be anything from {low:.2f} to {high:.2f}."
            return _Finding(
                "no signal",
                f"With {rows}, the model {verb} {target.baseline}: its {against}."
                f"{luck * ((performance.auc or 0) >= _CLEAR_RANKING)} More "
                f"{'groups' if groups else 'rows'} or other predictors may help.",
            )
        own, own_plain = performance.original_scale_error, performance.original_scale_baseline_error
        if own is not None and own_plain is not None and own >= own_plain:
            return _Finding(
                "overfit",
                f"The model fits the logarithm, but in {target.name}'s own units it does "
                "worse than "
                f"{target.baseline}: its held-out RMSE is {figure(own**0.5)}, against "
                f"{figure(own_plain**0.5)}.",
                {"log_target": False} if target.offset is None else None,
            )
        return _Finding("good", self._praise(gain, wild > _LITTLE * plain) + self._reservations())

    def _groups(self) -> str:
        """Luck goes by the number of groups, where they have several rows each."""
        name, clusters = self.results.data.roles.groups, self.results.tally.rows.clusters
        if name is None or (count := len(np.unique(clusters))) == len(clusters):
            return ""
        are_sampled = len(clusters) < self.results.tested_rows
        return f" in {'at least ' * are_sampled}{counted(count, 'group')} by {name}"

    def _beaten_by_a_rival(self) -> _Finding | None:
        """Rivals were only tried roughly, so a winner is fitted as its remedy would fit it."""
        rivals, results = list(self.rivals), self.results
        while (found := self._compare(self.on_sample, rivals)).winner:
            rival = rivals.pop(found.winner - 1)
            try:
                options = replace(self.options, **rival.changes)
                selection = select(results.data, options, rival.shapes)
            except InputError:
                continue
            exact = HeldOutResults.of(selection, selection.data.sampled(), options).for_all_rows(
                selection, options
            )
            self._errors[rival.name] = exact.error
            if exact.error < results.error:
                # A model that is far worse than the mean is not rigid, whatever beats it.
                rigid = rival.richer and not self._is_wild
                fault = "is too rigid for the data" if rigid else "follows noise"
                common = np.isin(results.data.plan.tested, exact.data.plan.tested)
                won = int((exact.fold_errors < results.fold_errors[common]).sum())
                return _Finding(
                    "underfit" if rigid else "overfit",
                    f"The model {fault}: {rival.name} cuts the held-out {self._error_name} from "
                    f"{self._shown(results.error)} to {self._shown(exact.error)}, and is better in "
                    f"{won} of {len(exact.fold_errors)} folds.",
                    rival.changes,
                )
        return None

    def _is_concordant(self) -> bool:
        data, concordance = self.results.data, self.performance.concordance
        if concordance is None:
            return False
        events = data.held.y[np.isin(data.held.folds, data.plan.tested)].sum()
        return bool((concordance - 0.5) * min(events, data.independent) ** 0.5 > _CLEAR_CONCORDANCE)

    def _wild_error(self, *errors: float) -> float:
        """No more than any of the `errors`, which for a streamed table are from other rows."""
        data = self.results.data
        return min(
            self.results.pooled(wild_fold_errors(data, data.plan.tested)), 0.999 * min(errors)
        )

    @staticmethod
    def _compare(results: HeldOutResults, rivals: list[RivalModel]) -> Judgement:
        wild = wild_fold_errors(results.data, results.data.plan.tested)
        field = [Rival((results.baseline_errors - wild).clip(0), richer=False)]
        field += [Rival((r.fold_errors - wild).clip(0), r.richer, r.eligible) for r in rivals]
        sizes = {"rows": results.tested_rows, "independent": results.data.independent}
        return compare((results.fold_errors - wild).clip(0), field, results.fold_weights, **sizes)

    def _praise(self, gain: float, wild: bool) -> str:
        target = self.results.data.target
        if (concordance := self.performance.concordance) is not None:
            weak = "The signal is weak, so predictions are rough. " * (concordance < _WEAK_RANKING)
            return (
                f"{weak}Of two held-out rows, the one with the earlier event has the higher risk "
                f"{concordance:.0%} of the time, against 50% by chance."
            )
        error = "squared error" if target.objective.quadratic else "deviance"
        error += " of the logarithm" * target.log + ", leaving aside what wild values add," * wild
        size = "over 99.9%" if gain > 0.999 else f"{100 * gain:.3g}%"
        if gain < _WEAK:
            return (
                f"The signal is weak: the held-out {error} is only {size} below that of "
                f"{target.baseline}, so predictions are rough."
            )
        ours = self.on_sample.error
        unbeaten = bool(self.rivals) and all(self._errors[r.name] > 0.8 * ours for r in self.rivals)
        unbeaten |= bool(self.shape_errors)
        others = ", and no rival that was tried does clearly better" if unbeaten else ""
        return f"The held-out {error} is {size} below that of {target.baseline}{others}."

    def _reservations(self) -> str:
        text, figures = "", self.performance
        if (alone := self._errors.get(UNPENALIZED_ALONE)) is not None and alone > 0:
            gain = 1 - self.on_sample.error / alone
            text += (
                f" The other columns remove {gain:.0%} of the error that the unpenalized "
                "ones leave."
                if gain >= _LITTLE
                else " The unpenalized columns alone do as well: the others add nothing that shows."
            )
        if (suited := figures.at_prevalence) is not None and min(
            suited.threshold, 1 - suited.threshold
        ) <= RARE:
            second = suited.threshold < 0.5
            caught = (figures.sensitivity if second else figures.specificity) or 0.0
            wrong = 1 - ((figures.specificity if second else figures.sensitivity) or 0.0)
            text += (
                f" {self.results.data.target.labels[second]} is rare: at a threshold of "
                f"{figure(figures.threshold, 3)} the model catches {caught:.0%} of those rows, and "
                f"wrongly flags {wrong:.1%} of the others."
            )
        return text

    @property
    def _is_wild(self) -> bool:
        return self.results.error > _WILD * self._errors[self.results.data.target.baseline]

    @property
    def _error_name(self) -> str:
        target = self.results.data.target
        return (
            "deviance" if not target.objective.quadratic else "RMSE" + " (log scale)" * target.log
        )

    def _shown(self, error: float) -> str:
        return figure(error**0.5 if self.results.data.target.objective.quadratic else error)
