"""Ratios and verdicts from the stored rows, as lines, a page, a spreadsheet and a chart."""

import csv
import math
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.cliffs import GROWTHS
from benchmarks.runner import ACCURACY
from benchmarks.workloads import MEANS, SUITES, WORKLOADS

# These are the cost of touching the data, and not rivals.
_YARDSTICKS = ("numpy", "read+gram", "predict")
# Work that is over in fewer seconds than this has no use for a second core.
_LONG = 0.02


@dataclass(frozen=True)
class Ratio:
    """A peer's time over Riata's. If `bound`, the peer was capped and the truth is larger."""

    value: float
    bound: bool
    peer: str = ""

    def meets(self, target):
        """None if the peer was stopped too soon to tell."""
        return self.value >= target or (None if self.bound else False)

    def __str__(self):
        return f"{'≥ ' * self.bound}{_figure(self.value)}×"


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def _duration(seconds):
    return f"{_figure(seconds)} s" if seconds >= 1 else f"{_figure(1000 * seconds)} ms"


def _small(value):
    return "" if math.isnan(value) else "0" if value == 0 else f"{value:.0e}".replace("e-0", "e-")


def _fastest(timings, ours, accuracy=None):
    ratios = [
        Ratio(run["seconds"] / ours, run["status"] == "capped", name)
        for name, run in timings.items()
        if run["status"] == "capped"
        or (run["status"] == "timed" and (accuracy is None or run["excess"] <= accuracy))
    ]
    return min(ratios, key=lambda ratio: ratio.value, default=None)


class Result:
    """One workload's row, set against its targets."""

    def __init__(self, workload, row):
        self.workload, self.row, self.ours = workload, row, row["riata"]
        self.ratio = _fastest(row.get("peers", {}), self.ours["seconds"])
        self.equal = _fastest(row.get("equal", {}), self.ours["seconds"], ACCURACY)
        self.tightened = _fastest(row.get("equal", {}), self.ours["seconds"]) is not None

    @property
    def has_rival(self):
        return bool(self.ratio) and self.ratio.peer not in _YARDSTICKS

    def checks(self):
        """Each target in words, and whether it is met; None where it was not measured."""
        workload, ours = self.workload, self.ours
        if target := workload.target:
            gram = self.row.get("gram_seconds", 0)
            if self.ratio and self.ratio.value * ours["seconds"] <= 1.5 * gram:
                target = workload.near_gram_target
            yield f"{target:.2g}×", self.ratio and self.ratio.meets(target)
        if (target := workload.equal_target) and self.tightened:
            yield f"{target:g}× equal", self.equal is None or self.equal.meets(target)
        if limit := workload.seconds_limit:
            yield f"< {limit:g} s", ours["seconds"] < limit
        if limit := workload.memory_limit:
            yield f"< {limit / 1e9:g} GB", ours["memory"] < limit
        if share := workload.memory_share:
            yield f"< {share:g} of X", ours["memory"] < share * self.row["bytes"]
        if ours["violation"] > ACCURACY or ours["excess"] > ACCURACY:
            yield "exact", False

    def verdict(self):
        if self.ours["status"] != "timed":
            return f"{self.ours['status']} {self.ours['note']}".strip().replace("|", "/")
        checks = list(self.checks())
        if missed := [words for words, met in checks if met is not None and not met]:
            return "missed " + ", ".join(missed)
        if any(met is None for _, met in checks):
            return "unsettled"
        runs = self.row["peers"]
        heard = {name for name, run in runs.items() if run["status"] not in ("absent", "failed")}
        lacking = ", ".join(name for name in self.workload.peers if name not in heard)
        return ("met" + f" without {lacking}" * bool(lacking)) * bool(checks)

    def cells(self):
        ours, cells = self.ours, {"Workload": self.workload.name}
        if ours["status"] == "capped":
            cells["Riata"] = f"> {_duration(ours['seconds'])}"
        if ours["status"] == "timed":
            peer = self.ratio and self.row["peers"][self.ratio.peer]
            equal = self.equal and f"{self.equal} {self.equal.peer}"
            cells |= {
                "Shape": " × ".join(f"{size:,}" for size in self.row.get("shape", ())),
                "Riata": _duration(ours["seconds"]),
                "One core": "" if math.isnan(alone := ours["one_core"]) else _duration(alone),
                "Excess": _small(ours["excess"]),
                "Certificate": _small(ours["violation"]),
                "Extra MB": "" if math.isnan(ours["memory"]) else f"{ours['memory'] / 1e6:,.0f}",
                "Fastest peer": f"{self.ratio.peer} {_peer(peer)}" if peer else "",
                "At defaults": str(self.ratio or ""),
                "At equal accuracy": equal or "none reaches it" * self.tightened,
                "Target": ", ".join(words for words, _ in self.checks()),
            }
        return cells | {"Verdict": self.verdict()}

    def lines(self):
        cells = self.cells()
        shown = (
            "One core",
            "Excess",
            "Certificate",
            "Extra MB",
            "At defaults",
            "At equal accuracy",
        )
        figures = "  ".join(
            f"{name[0].lower()}{name[1:]} {cells[name]}" for name in shown if cells.get(name)
        )
        yield f"{cells['Workload']:<36}{cells.get('Riata', ''):>9}  {figures}  [{cells['Verdict']}]"
        for title, key in (("defaults", "peers"), ("equal accuracy", "equal")):
            if runs := self.row.get(key):
                yield f"    {title}: " + "; ".join(f"{n} {_peer(run)}" for n, run in runs.items())


def _peer(run):
    if run["status"] == "capped":
        return f"> {_duration(run['seconds'])}"
    if run["status"] != "timed":
        return f"{run['status']} {run['note']}".strip()
    excess = _small(run["excess"])
    return _duration(run["seconds"]) + f" ({excess})" * bool(excess)


def results(rows):
    return [
        Result(workload, rows[workload.name]) for workload in WORKLOADS if workload.name in rows
    ]


def _mean(ratios):
    return Ratio(geometric_mean(r.value for r in ratios), any(r.bound for r in ratios))


def summary(rows):
    """The targets that span several workloads."""
    found = results(rows)
    for title, includes, target in MEANS:
        if ratios := [
            result.ratio for result in found if includes(result.workload) and result.ratio
        ]:
            mean, total = _mean(ratios), sum(bool(includes(workload)) for workload in WORKLOADS)
            yield {
                "Work": f"{title} ({len(ratios)} of {total} workloads)",
                "Result": f"geometric mean {mean}",
                "Target": f"{target}×",
                "Verdict": {True: "met", False: "missed", None: "unsettled"}[mean.meets(target)],
            }
    for title, smaller, larger, measure, most in GROWTHS:
        pair = [rows.get(name, {}).get("riata", {}) for name in (larger, smaller)]
        if all(run.get("status") == "timed" for run in pair):
            growth = pair[0][measure] / pair[1][measure]
            yield {
                "Work": title,
                "Result": f"{measure} {_figure(growth)}×",
                "Target": f"< {_figure(most)}×",
                "Verdict": "met" if growth < most else "missed",
            }


def table(records):
    """A Markdown table without its empty columns."""
    order = max(records, key=len)
    columns = [name for name in order if any(record.get(name) for record in records)]
    body = [[record.get(name, "") for name in columns] for record in records]
    return "\n".join(f"| {' | '.join(line)} |" for line in [columns, ["---"] * len(columns), *body])


def markdown(rows):
    """For a reader: each kind of work, every loss to a peer, and the commands."""
    found, kinds = results(rows), []
    for suite, title in SUITES.items():
        if own := [r for r in found if r.workload.suite == suite and r.has_rival]:
            ratios = sorted((result.ratio for result in own), key=lambda ratio: ratio.value)
            equal = [result.equal for result in own if result.equal]
            gains = [
                r.ours["one_core"] / r.ours["seconds"] for r in own if r.ours["one_core"] > _LONG
            ]
            kinds.append(
                {
                    "Work": title,
                    "Workloads": str(len(own)),
                    "Speed-up": str(_mean(ratios)),
                    "Least": str(ratios[0]),
                    "At equal accuracy": str(_mean(equal)) if equal else "",
                    "Second core": f"{geometric_mean(gains):.1f}×" if gains else "",
                }
            )
    slower = [r for r in found if r.has_rival and r.ratio.value < 1 and not r.ratio.bound]
    slower.sort(key=lambda result: result.ratio.value)
    slower = [result for result in found if result.ours["status"] == "capped"] + slower
    commands = [result for result in found if result.workload.commands]
    shown = ["Workload", "Riata", "One core", "Fastest peer", "At defaults"]
    parts = [table(kinds)] if kinds else []
    for title, own, names in (
        (
            "Where a peer is faster, or Riata was stopped",
            slower,
            [*shown[:1], "Shape", *shown[1:], "At equal accuracy"],
        ),
        ("Whole commands", commands, [*shown, "Extra MB"]),
    ):
        if records := [{name: r.cells().get(name, "") for name in names} for r in own]:
            parts += [f"### {title}", table(records)]
    return "\n\n".join(parts) + "\n"


def spreadsheet(rows, file):
    """Every workload's figures."""
    records = [result.cells() for result in results(rows)]
    names = [name for name in max(records, key=len) if name not in ("Target", "Verdict")]
    with file.open("w", newline="", encoding="utf-8") as output:
        writer = csv.DictWriter(output, names, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)


def chart(rows, file):
    """One dot for each comparison with a peer, wins and losses alike."""
    from matplotlib.figure import Figure

    compared = [result for result in results(rows) if result.has_rival]
    groups = {
        title: ratios
        for suite, title in SUITES.items()
        if (ratios := [result.ratio for result in compared if result.workload.suite == suite])
    }
    figure = Figure(figsize=(9, 1.4 + 0.48 * len(groups)), layout="constrained")
    ax = figure.subplots()
    for level, ratios in enumerate(groups.values()):
        for i, ratio in enumerate(ratios):
            spread = 0.5 * ((0.5 + i * 0.618) % 1 - 0.5)  # Golden-ratio steps keep dots apart.
            colour = "#c2410c" if ratio.value < 1 else "#1d6fa5"
            marker = ">" if ratio.bound else "o"
            ax.plot(ratio.value, level + spread, marker, color=colour, alpha=0.7, ms=5.5, mew=0)
        mean = _mean(ratios)
        ax.plot([mean.value] * 2, [level - 0.36, level + 0.36], color="black", lw=2)
        ax.text(1.01, level, str(mean), transform=ax.get_yaxis_transform(), va="center")
    ax.axvline(1, color="0.3", lw=1)
    ax.set_xscale("log")
    ax.set_xlim(left=min(0.5, ax.get_xlim()[0]))
    ax.axvspan(ax.get_xlim()[0], 1, color="#c2410c", alpha=0.07, lw=0)
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.xaxis.set_minor_formatter("")
    ax.set_yticks(range(len(groups)), list(groups))
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="0.9")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.set_title(
        "Riata's speed-up over the fastest peer at its defaults", loc="left", weight="bold"
    )
    ax.set_xlabel("● a workload    ▶ at least (peer stopped)    ▎geometric mean    shaded: slower")
    figure.savefig(file, dpi=150)
