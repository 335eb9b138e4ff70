"""The commands that talk to Label Studio. The token comes from the environment, where `ps` cannot show it."""

import json
import os
import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from influsub_al.cli.shared import Precision, Tolerance, log_to_terminal, read_precision
from influsub_al.errors import InputError, needs_extra

if TYPE_CHECKING:
    from influsub_al.label_studio.api import Api

app = typer.Typer()

FEW_WAITING = 5

Url = Annotated[str, Option(help="Label Studio's address, such as http://localhost:8080.")]
ProjectId = Annotated[int, Option("--project", min=1, help="The number in the project's address.")]
StateFolder = Annotated[
    Path | None, Option("--state", metavar="DIR", help="The cache's folder. Default: the one last used.")
]
ControlOption = Annotated[
    str | None, Option(metavar="NAME", help="The control to learn, if there are several.")
]


def _api(url: str, project: int, link_url: str | None = None) -> "Api":
    with needs_extra("label-studio"):
        from influsub_al.label_studio.api import Api
    log_to_terminal()
    return Api(url, os.environ.get("LABEL_STUDIO_API_KEY", ""), project, link_url)


@app.command()
def serve(
    url: Url,
    project: ProjectId,
    precision: Precision = "0.95",
    tolerance: Tolerance = None,
    batch_size: Annotated[int, Option(help="Labels between rounds.")] = 20,
    epsilon: Annotated[float, Option(help="The share of random picks, which check the model.")] = 0.1,
    prelabels: Annotated[bool, Option(help="Show the model's label on its picks.")] = True,
    control: ControlOption = None,
    field: Annotated[
        list[str] | None, Option(metavar="NAME", help="Learn only from this field. Can be repeated.")
    ] = None,
    embedding: Annotated[
        str | None, Option(metavar="FIELD", help="Learn from the list of numbers in this field.")
    ] = None,
    guess: Annotated[
        str | None, Option(metavar="FIELD", help="Another model's label. Default: the project's predictions.")
    ] = None,
    guess_confidence: Annotated[str | None, Option(metavar="FIELD", help="How sure that model was.")] = None,
    text_encoder: Annotated[
        str, Option(help="english, multilingual, tfidf (no download) or Hugging Face models, with commas.")
    ] = "english",
    image_encoder: Annotated[
        str, Option(help="dinov2, siglip, pixels (no download) or Hugging Face models, with commas.")
    ] = "dinov2,siglip",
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
        from influsub_al.server.backend import Backend, Listening
        from influsub_al.server.options import Options
    options = Options(
        precision=read_precision(precision),
        tolerance=tolerance,
        batch_size=batch_size,
        epsilon=epsilon,
        prelabels=prelabels,
        control=control,
        fields=field or [],
        embedding=embedding,
        guess=guess,
        guess_confidence=guess_confidence,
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
    control: ControlOption = None,
    state: StateFolder = None,
) -> None:
    """Check today's model now, without waiting for the loop to do so.

    The first run freezes the model and queues a random sample. Later runs report on it.
    """
    api = _api(url, project)
    with needs_extra("label-studio"):
        from influsub_al.labelling.finishing.report import describe_audit
        from influsub_al.labelling.finishing.terms import Terms
        from influsub_al.server import commands
        from influsub_al.server.folder import open_state
    terms = Terms(precision, size, tolerance)
    with closing(open_state(api, state)) as opened:
        source = commands.open_project(api, opened, control)
        if cancel:
            commands.cancel_audit(source, opened)
            earlier = source.labeller.standing.audit
            typer.echo(
                "The audit is dropped, and the one before stands." if earlier else "There is no audit now."
            )
            return
        if voided := source.labeller.status()["finish"]["voided"]:
            typer.echo(voided, err=True)
        report = commands.audit(source, opened, terms, again=again)
        report["lacks"] = source.config.control.siblings
        waiting = [api.link(task) for task in source.labeller.standing.sample]
        typer.echo(json.dumps(report) if as_json else "\n".join(describe_audit(report)))
        if waiting and not as_json:
            typer.echo(f'Open {api.link()} and press "Label All Tasks". Then run this again for the result.')
            if len(waiting) <= FEW_WAITING:
                typer.echo(f"It waits for {', '.join(waiting)}")
        for line in source.describe_gaps():
            typer.echo(line, err=as_json)


@app.command()
def export(
    file: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="What `next` or `label` works on, in place of --url and --project."),
    ] = None,
    url: Annotated[str | None, Option(help="Label Studio's address.")] = None,
    project: Annotated[int | None, Option(min=1, help="The number in the project's address.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv, .tsv, .xlsx, .json, .jsonl or .parquet file.")
    ] = None,
    save_model: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the model, for joblib.")
    ] = None,
    write_back: Annotated[
        bool, Option("--write-back", help="Put the accepted labels into Label Studio, as predictions.")
    ] = False,
    precision: Annotated[
        str | None, Option(metavar="P", help="For a FILE: another precision than `next` last had.")
    ] = None,
    tolerance: Tolerance = None,
    control: ControlOption = None,
    state: StateFolder = None,
) -> None:
    """Write every row with its human label, or else the model's."""
    if not out and (file or save_model or not write_back):
        raise InputError("Name the file to write with --out.")
    if file and out and not (url or project or write_back):
        return _export_file(file, out, save_model, precision, tolerance)
    if file or not (url and project):
        raise InputError("Give either a FILE, or the --url and --project of Label Studio.")
    if precision or tolerance is not None:
        raise InputError("A project's --precision and --tolerance are those of `influsub serve`.")
    api = _api(url, project)
    with needs_extra("label-studio"):
        from influsub_al.labelling.results import describe_sources
        from influsub_al.server import commands
        from influsub_al.server.folder import open_state
        from influsub_al.tables.writing import RECORD_SUFFIXES, check_destination
    if out:
        check_destination(out, suffixes=RECORD_SUFFIXES)
        if save_model:
            if save_model.resolve() == out.resolve():
                raise InputError("--out and --save-model name the same file.")
            check_destination(save_model)
    with closing(open_state(api, state)) as opened:
        source = commands.open_project(api, opened, control, keep_data=bool(out))
        if out:
            results = commands.export(source, out, save_model)
            typer.echo(f"Wrote {len(results):,} tasks to {out}: {describe_sources(results)}.")
        if save_model:
            typer.echo(f"Saved the model to {save_model}.")
        if write_back:
            typer.echo(commands.write_back(source))
        for line in source.describe_gaps():
            typer.echo(line)


def _export_file(
    file: Path, out: Path, save_model: Path | None, precision: str | None, tolerance: float | None
) -> None:
    """From wherever its labels were given: batch files, or the Label Studio of `influsub label`."""
    from influsub_al.cli.local import export_work
    from influsub_al.cli.sheets import export_sheet
    from influsub_al.local.work_folder import WorkFolder
    from influsub_al.sheets.batches import batches_folder

    if not WorkFolder(file.resolve()).has_work:
        return export_sheet(file, out, save_model, precision, tolerance)
    if (batches := batches_folder(file.resolve())).is_dir():
        raise InputError(
            f"{file} has labels both in {batches} and from `influsub label`. For the latter, run "
            f"`influsub label {file} --export {out}`. For the former, copy it and its batches elsewhere."
        )
    if precision or tolerance is not None:
        raise InputError(f"The --precision and --tolerance for {file} are those of `influsub label`.")
    return export_work(file, out, save_model)


@app.command()
def detach(
    url: Url,
    project: ProjectId,
    now: Annotated[
        bool,
        Option(
            "--now", help="Remove our predictions at once. A task that is open can then not be submitted."
        ),
    ] = False,
    state: StateFolder = None,
) -> None:
    """Restore the project's settings, and remove what `serve` added."""
    api = _api(url, project)
    with needs_extra("label-studio"):
        from influsub_al.server import commands
        from influsub_al.server.folder import open_state
    with closing(open_state(api, state)) as opened:
        typer.echo("\n".join(commands.detach(api, opened, now=now)) or "The project holds nothing of ours.")
