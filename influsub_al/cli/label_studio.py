"""The commands that talk to Label Studio. The token comes from the environment, where `ps` cannot show it."""

import json
import logging
import os
import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from influsub_al.errors import needs_extra

if TYPE_CHECKING:
    from influsub_al.label_studio.api import Api

app = typer.Typer()

Url = Annotated[str, Option(help="Label Studio's address, such as http://localhost:8080.")]
ProjectId = Annotated[int, Option("--project", min=1, help="The number in the project's address.")]
StateFolder = Annotated[
    Path | None, Option("--state", metavar="DIR", help="The cache's folder. Default: the one last used.")
]
Control = Annotated[str | None, Option(metavar="NAME", help="The control to learn, if there are several.")]


def _api(url: str, project: int, link_url: str | None = None) -> "Api":
    with needs_extra("label-studio"):
        from influsub_al.label_studio.api import Api
    log_to_terminal()
    return Api(url, os.environ.get("LABEL_STUDIO_API_KEY", ""), project, link_url)


def log_to_terminal() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("influsub").setLevel(logging.INFO)


@app.command()
def serve(
    url: Url,
    project: ProjectId,
    batch_size: Annotated[int, Option(help="Labels between rounds.")] = 20,
    epsilon: Annotated[float, Option(help="The share of random picks, which check the model.")] = 0.1,
    prelabels: Annotated[bool, Option(help="Show the model's label on its picks.")] = True,
    control: Control = None,
    field: Annotated[
        list[str] | None, Option(metavar="NAME", help="Learn only from this field. Can be repeated.")
    ] = None,
    embedding: Annotated[
        str | None, Option(metavar="FIELD", help="Learn from the list of numbers in this field.")
    ] = None,
    text_encoder: Annotated[
        str, Option(help="english, multilingual, tfidf (no download) or a fastembed model.")
    ] = "english",
    image_encoder: Annotated[
        str, Option(help="dinov2, pixels (no download) or a transformers model.")
    ] = "dinov2",
    model: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="Your scikit-learn estimator, for our features.")
    ] = None,
    pipeline: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="Your scikit-learn Pipeline, for the raw fields.")
    ] = None,
    validate_on_ground_truth: Annotated[
        bool, Option("--validate-on-ground-truth", help="Aim the picks at the ground-truth tasks.")
    ] = False,
    allow_private_urls: Annotated[
        bool, Option("--allow-private-urls", help="Let tasks point to addresses on your own network.")
    ] = False,
    allow_files: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="Let tasks point to files in this folder.")
    ] = None,
    host: Annotated[str, Option(help="Any but loopback needs INFLUSUB_PASSWORD.")] = "127.0.0.1",
    port: Annotated[int, Option(help="For the status page and Label Studio's calls.")] = 9090,
    public_url: Annotated[str | None, Option(help="This backend's address as Label Studio sees it.")] = None,
    link_url: Annotated[str | None, Option(help="Label Studio's address for browsers, if not --url.")] = None,
    connect: Annotated[bool, Option(help="Register as the project's ML backend, where allowed.")] = True,
    poll: Annotated[float, Option(help="Seconds between looks at the project.")] = 2.0,
    state: StateFolder = None,
    seed: Annotated[int | None, Option(min=0, help="Seeds the random picks.")] = None,
) -> None:
    """Run active learning on a Label Studio project.

    The token comes from LABEL_STUDIO_API_KEY.
    """
    api = _api(url, project, link_url)
    with needs_extra("label-studio"):
        from influsub_al.label_studio.backend import Backend, Listening
        from influsub_al.label_studio.options import Options
    options = Options(
        batch_size=batch_size,
        epsilon=epsilon,
        prelabels=prelabels,
        control=control,
        fields=field or [],
        embedding=embedding,
        text_encoder=text_encoder,
        image_encoder=image_encoder,
        model=model,
        pipeline=pipeline,
        validate_on_ground_truth=validate_on_ground_truth,
        allow_private_urls=allow_private_urls,
        allow_files=str(allow_files.resolve()) if allow_files else None,
        poll=poll,
        seed=seed,
    )
    listening = Listening(host, port, os.environ.get("INFLUSUB_PASSWORD"), public_url, connect)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Backend(api, options, listening, state) as backend:
        typer.echo(f"Status page: {backend.url}")
        backend.run()
    typer.echo("Stopped.")


@app.command()
def audit(
    url: Url,
    project: ProjectId,
    precision: Annotated[float, Option(help="The share of accepted labels that must be right.")] = 0.95,
    size: Annotated[int | None, Option(help="Tasks in the sample. Default: 300 for 0.95.")] = None,
    tolerance: Annotated[float, Option(help="How far off a number may be and still be right.")] = 0.0,
    again: Annotated[bool, Option("--again", help="Replace the last audit with a new one.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Drop the audit, and go on learning.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    control: Control = None,
    state: StateFolder = None,
) -> None:
    """Find out which of the model's labels can be accepted.

    The first run freezes the model and queues a random sample. Later runs report on it.
    """
    api = _api(url, project)
    with needs_extra("label-studio"):
        from influsub_al.label_studio import commands
        from influsub_al.label_studio.audit import Terms
        from influsub_al.label_studio.state import open_state
    terms = Terms(precision, size, tolerance)
    with closing(open_state(api, state)) as opened:
        source = commands.open_project(api, opened, control)
        if cancel:
            commands.cancel_audit(source)
            typer.echo("There is no audit now.")
            return
        report = commands.audit(source, terms, again=again)
    typer.echo(json.dumps(report) if as_json else "\n".join(_describe_audit(report, api.link())))


def _describe_audit(report: dict[str, Any], link: str) -> list[str]:
    lines = [
        f"Audit at {report['precision'] * 100:g}% precision, of a model with "
        f"{report['trained_on']:,} labels: "
        f"{report['answered']:,} of {report['size']:,} sampled tasks are answered."
    ]
    if not report["finished"]:
        return [*lines, f'Open {link} and press "Label All Tasks". Then run this again for the result.']
    for name, key, style in (("Accuracy", "accuracy", ".1%"), ("Mean absolute error", "error", ".4g")):
        if estimate := report[key]:
            value, low, high = (format(estimate[part], style) for part in ("value", "low", "high"))
            lines.append(f"{name}: {value} (90% interval {low} to {high})")
    if report["skipped"]:
        lines.append(
            f"{report['skipped']} were skipped or left empty, and count as errors for the threshold."
        )
    if report["classes"]:
        lines.append("\nPrecision  Recall  In sample  Class")
        for row in report["classes"]:
            precision, recall = (
                "-" if row[key] is None else f"{row[key]:.0%}" for key in ("precision", "recall")
            )
            lines.append(f"{precision:>9}  {recall:>6}  {row['in_sample']:>9}  {row['label']}")
        lines.append("")
    if report["threshold"] is None:
        lines.append("No label can be accepted at that precision yet. Label some more, then audit --again.")
    else:
        cut = f" with a confidence of {report['threshold']:.3f} or more" if report["threshold"] else ""
        lines.append(
            f"Accepted: {report['accepted']:,} labels{cut}. They meet the precision, with 90% certainty."
        )
    return [*lines, f"Left for people: {report['left_for_people']:,} tasks. --again starts a new audit."]


@app.command()
def export(
    url: Url,
    project: ProjectId,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .jsonl or .parquet file.")],
    save_model: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the model, for joblib.")
    ] = None,
    control: Control = None,
    state: StateFolder = None,
) -> None:
    """Write every task with its human label, or else the model's."""
    api = _api(url, project)
    with needs_extra("label-studio"):
        from influsub_al.label_studio import export as exporting
        from influsub_al.label_studio.state import open_state
    exporting.check_destinations(out, save_model)
    with closing(open_state(api, state)) as opened:
        counts = exporting.export(api, opened, control, out, save_model)
    typer.echo(
        f"Wrote {counts.total():,} tasks to {out}: {counts['human']:,} labelled by people, "
        f"{counts['accepted']:,} accepted by the audit, {counts['guess']:,} guessed, "
        f"{counts['none']:,} with no label."
    )
    if save_model:
        typer.echo(f"Saved the model to {save_model}.")


@app.command()
def detach(url: Url, project: ProjectId, state: StateFolder = None) -> None:
    """Restore the project's settings, and remove what `serve` added."""
    api = _api(url, project)
    with needs_extra("label-studio"):
        from influsub_al.label_studio import commands
        from influsub_al.label_studio.state import open_state
    with closing(open_state(api, state)) as opened:
        typer.echo("\n".join(commands.detach(api, opened)) or "The project holds nothing of ours.")
