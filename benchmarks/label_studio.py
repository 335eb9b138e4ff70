"""`influsub serve` on banking77, against a real Label Studio, with a scripted annotator.

    python -m benchmarks.label_studio --data FOLDER                  # 13,083 tasks, 300 labels
    python -m benchmarks.label_studio --data FOLDER --tasks 100000   # the texts repeated, 100 labels

Label Studio is taken from this environment, or from PATH, and Chromium from PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from xml.etree.ElementTree import Element

import httpx
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from demo.annotator import annotate, queue_version, wait_for_round
from demo.comparison import compare
from demo.datasets import KEY, Dataset, labelling_config
from demo.projects import create_project, row_keys
from demo.studio import Studio, free_port
from influsub_al.features.text import SentenceEncoder
from influsub_al.label_studio.commands import open_project
from influsub_al.label_studio.config import read_config
from influsub_al.label_studio.options import Options
from influsub_al.label_studio.state import State

BATCH_SIZE = 20


def banking77(folder, size):
    table = pd.read_csv(folder / "banking77.csv.gz")
    rows = list(islice(cycle(zip(table.text, table.label, strict=True)), size or len(table)))
    config = labelling_config([Element("Text", name="text", value="$text")], sorted(set(table.label)))
    tasks = [{"text": text, KEY: str(at)} for at, (text, _) in enumerate(rows)]
    return Dataset("banking77", config, tasks, {str(at): (label,) for at, (_, label) in enumerate(rows)})


def command(words, studio, api, folder, **options):
    """The arguments and the environment of an `influsub` command for this project."""
    options = {"url": api.url, "project": api.project, "state": folder / "state"} | options
    program = Path(sys.executable).with_name("influsub")
    return {
        "args": [program, *words.split(), *(f"--{name}={value}" for name, value in options.items())],
        "env": os.environ | {"LABEL_STUDIO_API_KEY": studio.token, "XDG_STATE_HOME": str(folder)},
        "stdout": sys.stderr,
    }


@contextmanager
def serve(studio, api, folder, seed):
    """Yields a client of the backend, and the seconds from the command to its first queue."""
    port, old_version, started = free_port(), queue_version(api), time.perf_counter()
    with subprocess.Popen(**command("serve", studio, api, folder, port=port, seed=seed)) as process:
        try:
            while queue_version(api) == old_version and process.poll() is None:
                time.sleep(0.25)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
                yield client, time.perf_counter() - started
        finally:
            process.terminate()


def status_when(client, condition):
    while True:
        with suppress(KeyError):
            if condition(status := client.get("/status").json()):
                return status
        time.sleep(0.5)


def at_rest(client):
    return status_when(client, lambda status: status["doing"]["text"].startswith("Waiting"))


def round_seconds(api, dataset, labels):
    """From the reply to each batch's last label, until the new queue is live."""
    answers = annotate(api, read_config(dataset.config, Options()).control, dataset.known, BATCH_SIZE)
    for _ in range(labels // BATCH_SIZE):
        version = queue_version(api)
        list(islice(answers, BATCH_SIZE))
        started = time.perf_counter()
        wait_for_round(api, version)
        yield time.perf_counter() - started


def webhook_seconds(client, rounds=5):
    """Webhooks every 20 ms, for as long as each requested round runs."""
    for _ in range(rounds):
        number = at_rest(client)["round"]
        client.post("/train")
        while client.get("/status").json()["round"] == number:
            started = time.perf_counter()
            client.post("/webhook", json={"action": "ANNOTATION_CREATED"}, headers={"Connection": "close"})
            yield time.perf_counter() - started
            time.sleep(0.02)


def timed(call, repeats):
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        yield time.perf_counter() - started


def report_requests(client, dataset):
    body = {"tasks": [{"data": task} for task in dataset.tasks[:100]]}
    report("/status", timed(lambda: client.get("/status").raise_for_status(), 20), "ms", 1000)
    report(
        "/predict of 100", timed(lambda: client.post("/predict", json=body).raise_for_status(), 5), "ms", 1000
    )
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()

        def draw():
            page.goto(str(client.base_url))
            page.wait_for_selector("#next a")

        report("Status page drawn", timed(draw, 5), "ms", 1000)


def report(name, values, unit, scale=1):
    values = scale * np.array(list(values))
    print(
        f"{name}: median {np.median(values):.1f} {unit}, worst {values.max():.1f} {unit} (of {len(values)})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    dataset = banking77(arguments.data, arguments.tasks)
    SentenceEncoder(Options().text_encoder).load()  # the download is not timed
    with tempfile.TemporaryDirectory() as name, Studio((folder := Path(name)) / "studio") as studio:
        studio.wait()
        create_project(api := studio.api(), dataset, resume=False)
        with serve(studio, api, folder, arguments.seed) as (client, seconds):
            print(f"{len(dataset.tasks):,} tasks. First batch: {seconds:.1f} s")
            status_when(client, lambda status: status["connection"]["connected"])
            if arguments.tasks:  # so that each round works on the whole pool
                at_rest(client)
            labels = 100 if arguments.tasks else 300
            report("Last label to new queue", round_seconds(api, dataset, labels), "s")
            report("Webhook during a round", webhook_seconds(client), "ms", 1000)
            at_rest(client)
            report_requests(client, dataset)
        with serve(studio, api, folder, arguments.seed) as (client, seconds):
            again = at_rest(client)["tasks"]["encoded_since_start"]
            print(f"Restart: new queue after {seconds:.1f} s, {again} tasks encoded again")
        if not arguments.tasks:
            with closing(State(folder / "state")) as state:
                known = {task: dataset.known[key] for task, key in row_keys(api).items()}
                print(compare(open_project(api, state), known))
        report("Label Studio's own listing", timed(lambda: row_keys(api), 1), "s")
        for words, options in (("export", {"out": folder / "labels.csv"}), ("audit", {}), ("detach", {})):
            run = partial(subprocess.run, **command(words, studio, api, folder, **options), check=True)
            report(f"influsub {words}", timed(run, 1), "s")


if __name__ == "__main__":
    main()
