"""A simulation's result in words, as data and as a picture."""

import io
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from influsub_al.errors import InputError, needs_extra
from influsub_al.simulation.curves import Curves
from influsub_al.simulation.rehearsal import Finish
from influsub_al.simulation.savings import Saving, labels_to_reach
from influsub_al.simulation.scoring import TITLES
from influsub_al.tables.writing import replace_file

COLOURS = {"influence": "#0b62c4", "margin": "#d9820b", "random": "#6b7280"}
PLOT_FORMATS = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Finishing:
    """What it cost each strategy to get `rows` rows labelled or accepted."""

    rows: int
    precision: float
    runs: dict[str, list[Finish]]

    def labels(self, strategy: str) -> int:
        return round(float(np.mean([run.labels for run in self.runs[strategy]])))

    def share_right(self, strategy: str) -> float | None:
        """Of the labels that were accepted, if any were."""
        accepted = sum(run.accepted for run in self.runs[strategy])
        return 1 - sum(run.wrong for run in self.runs[strategy]) / accepted if accepted else None

    def lines(self, all_rows: int) -> list[str]:
        which = f"a sample of {self.rows:,}" if self.rows < all_rows else f"all {self.rows:,}"
        runs = len(self.runs["random"])
        lines = [f"Human labels to finish {which} rows at {100 * self.precision:g}% (mean of {runs} runs):"]
        for name in self.runs:
            right = self.share_right(name)
            rest = (
                "no label was accepted" if right is None else f"{right:.1%} of the accepted labels were right"
            )
            lines.append(f"  {name:<10}{self.labels(name):>8,}   {rest}")
        return lines


@dataclass(frozen=True)
class Simulation:
    curves: Curves
    savings: dict[str, Saving]  # of influence, by the strategy that it is compared with
    metric: str
    rows: int
    rows_used: int
    classes: int | None  # None for numbers
    rows_unusable: int = 0  # of those used: they are empty, or hold a value that is not finite
    finishing: Finishing | None = None

    def __str__(self) -> str:
        labels, seeds = self.curves.labels, len(self.curves.scores["random"])
        kind = f"{self.classes} classes" if self.classes else "a number to predict"
        sampled = f" (a sample of {self.rows_used:,} used)" if self.rows_used < self.rows else ""
        shown = np.unique(np.linspace(0, len(labels) - 1, 5).round().astype(int))
        lines = [
            f"{self.rows:,} rows{sampled}, {kind}. {len(labels)} batches of {labels[0]}, {seeds} seeds.",
            *[f"Left out {self.rows_unusable:,} rows that are empty or not finite."]
            * (self.rows_unusable > 0),
            "",
            f"Held-out {TITLES[self.metric]}:",
            f"  {'labels':<10}" + "".join(f"{count:>8,}" for count in labels[shown]),
        ]
        for name in self.curves.scores:
            lines.append(
                f"  {name:<10}" + "".join(f"{score:8.3f}" for score in self.curves.typical(name)[shown])
            )
        lines += ["", *(_verdict(name, saving) for name, saving in self.savings.items())]
        if self.savings["random"].low > 1 and (needed := self._labels_to_match_random()):
            lines.append(
                f"With about {needed:,} labels it scores what random picks score with {labels[-1]:,}."
            )
        if self.finishing:
            lines += ["", *self.finishing.lines(self.rows)]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "rows_used": self.rows_used,
            "rows_unusable": self.rows_unusable,
            "classes": self.classes,
            "metric": self.metric,
            "seeds": len(self.curves.scores["random"]),
            "labels": self.curves.labels.tolist(),
            "scores": {name: self.curves.typical(name).round(4).tolist() for name in self.curves.scores},
            "times_fewer_labels": {
                name: {key: round(value, 3) for key, value in asdict(saving).items()}
                | {"saves": saving.low > 1}
                for name, saving in self.savings.items()
            },
            "labels_to_match_random": self._labels_to_match_random(),
            "to_finish": self.finishing
            and {
                "rows": self.finishing.rows,
                "precision": self.finishing.precision,
                "labels": {name: self.finishing.labels(name) for name in self.finishing.runs},
                "share_right": {name: self.finishing.share_right(name) for name in self.finishing.runs},
            },
        }

    def plot(self, path: str | PathLike[str], title: str = "") -> None:
        """Write the learning curves, with the middle half of the seeds shaded, as PNG, SVG or PDF."""
        path = Path(path)
        check_plot_format(path)
        with needs_extra("files"):
            from matplotlib.figure import Figure

        figure = Figure(figsize=(7.5, 4.6), layout="constrained")
        axes, labels = figure.subplots(), self.curves.labels
        for name, runs in self.curves.scores.items():
            axes.plot(labels, self.curves.typical(name), color=COLOURS[name], linewidth=2, label=name)
            axes.fill_between(
                labels, *np.percentile(runs, [25, 75], axis=0), color=COLOURS[name], alpha=0.15, lw=0
            )
        # The first rounds can be so poor that they would flatten the rest.
        later = np.array([self.curves.typical(name)[1:] for name in self.curves.scores])
        room = 0.15 * max(float(np.ptp(later)), 0.02)
        axes.set(xlabel="labels", ylabel=f"held-out {TITLES[self.metric]}", xlim=(0, labels[-1]))
        axes.set_ylim(later.min() - room, later.max() + room)
        axes.set_title(_verdict("random", self.savings["random"]), fontsize=9.5, loc="left")
        figure.suptitle(title, parse_math=False, fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False, loc="lower right")
        picture = io.BytesIO()
        figure.savefig(picture, format=path.suffix[1:].lower(), dpi=150)
        replace_file(path, picture.getvalue())

    def _labels_to_match_random(self) -> int | None:
        last = self.curves.typical("random")[-1:]
        needed = labels_to_reach(self.curves.labels, self.curves.typical("influence"), last)[0]
        return round(needed) if np.isfinite(needed) else None


def check_plot_format(path: Path) -> None:
    if path.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"The plot's name must end in {', '.join(PLOT_FORMATS)}, unlike {path.name}.")


def _verdict(baseline: str, saving: Saving) -> str:
    ratio = f"{saving.times:.2f}x (95% interval {saving.low:.2f} to {saving.high:.2f})"
    if saving.low > 1:
        return f"Influence needs {1 - 1 / saving.times:.0%} fewer labels than {baseline} picks: {ratio}."
    if saving.high < 1:
        extra = 1 / saving.times - 1
        return f"No saving: influence needs {extra:.0%} more labels than {baseline} picks: {ratio}."
    return f"No clear saving over {baseline} picks: {ratio}."
