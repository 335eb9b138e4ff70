"""A labeller's progress and curve, as a notebook shows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from influsub_al.labelling.prior_facts import describe_priors
from influsub_al.labelling.status import describe_gaps
from influsub_al.rows.containers import OnProgress

WIDTH, HEIGHT, MARGIN = 420, 140, 40


def as_html(status: dict[str, Any]) -> str:
    finish, trend = status["finish"], status["trend"]
    done = finish["by_people"] + finish["passed_over"]
    needed = finish["forecast"]["needed"] if finish["forecast"] else finish["open"]
    lines = [*describe_priors(status), *describe_gaps(status, "row"), status["encoders"]["hint"]]
    if latest := trend["latest"]:
        style = ".3g" if status["kind"] == "number" else ".0%"
        value, low, high = (format(latest[part], style) for part in ("value", "low", "high"))
        lines.insert(0, f"{trend['metric'].capitalize()} on random picks: {value} (likely {low} to {high}).")
    return (
        f"<div><p><b>{escape(finish['text'])}</b></p>"
        f'<progress value="{done}" max="{max(done + needed, 1)}" style="width:{WIDTH}px"></progress>'
        + "".join(f"<p>{escape(line)}</p>" for line in filter(None, [finish["voided"], *lines]))
        + (_curve(trend["points"], status["kind"] == "number") if latest else "")
        + "</div>"
    )


def _curve(points: list[dict[str, float]], is_number: bool) -> str:
    last, top = (
        max(point["labels"] for point in points) or 1,
        max(point["high"] for point in points) if is_number else 1,
    )

    def path(part: str) -> list[str]:
        return [
            f"{MARGIN + (WIDTH - 2 * MARGIN) * point['labels'] / last:.0f},"
            f"{10 + HEIGHT * (1 - point[part] / (top or 1)):.0f}"
            for point in points
        ]

    return (
        f'<svg width="{WIDTH}" height="{HEIGHT + 30}" font-size="11" fill="currentColor" role="img">'
        f'<polygon points="{" ".join(path("high") + path("low")[::-1])}" fill="#3b82f6" opacity=".2"/>'
        f'<polyline points="{" ".join(path("value"))}" fill="none" stroke="#3b82f6" stroke-width="2"/>'
        f'<path d="M{MARGIN},10v{HEIGHT}h{WIDTH - 2 * MARGIN}" fill="none" stroke="gray"/>'
        f'<text y="14">{f"{top:.3g}" if is_number else "100%"}</text><text y="{HEIGHT + 10}">0</text>'
        f'<text x="{WIDTH - MARGIN}" y="{HEIGHT + 26}" text-anchor="end">{last:,} labels</text></svg>'
    )


@contextmanager
def progress_bar(title: str) -> Iterator[OnProgress]:
    """On standard error, if that is a terminal or a notebook."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter)
    ) as bars:
        bar = bars.add_task(title, total=None)
        yield lambda done, total: bars.update(bar, completed=done, total=total)
