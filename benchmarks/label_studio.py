"""`influsub serve` on banking77, against a real Label Studio, with a scripted annotator.

    python -m benchmarks.label_studio --data FOLDER                  # 13,083 tasks, 300 labels
    python -m benchmarks.label_studio --data FOLDER --tasks 100000   # the texts repeated, 100 labels
    python -m benchmarks.label_studio --data FOLDER --piled-up 150   # only the rounds, late in a project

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

import httpx
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from influsub_al.features.text_encoder import text_encoders
from influsub_al.label_studio.versions import ROUND
from influsub_al.local.comparison import compare
from influsub_al.local.studio import Studio, free_port
from influsub_al.server.commands import open_project
from influsub_al.server.folder import open_state
from influsub_al.server.options import Options

BATCH_SIZE, QUEUE_SIZE = 20, 60
TASKS_PER_IMPORT = 10_000


def result(label):
    return [{"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [label]}}]


def create_project(studio, data, size, piled_up, labelled, rng):
    """Returns its API and each task's true label. It holds the queues of `piled_up` earlier rounds."""
    table = pd.read_csv(data / "banking77.csv.gz")
    rows = list(islice(cycle(zip(table.text, table.label, strict=True)), size or len(table)))
    options = "".join(f'<Choice value="{name}"/>' for name in sorted(set(table.label)))
    control = f'<Choices name="label" toName="text">{options}</Choices>'
    config = f'<View><Text name="text" value="$text"/>{control}</View>'
    api = studio.api(
        studio.api().request("POST", "projects/", {"title": "banking77", "label_config": config})["id"]
    )
    tasks = [{"data": {"text": text}} for text, _ in rows]
    for at in rng.choice(len(rows), labelled, replace=False):
        tasks[at]["annotations"] = [{"result": result(rows[at][1]), "ground_truth": False}]
    ids = []
    for start in range(0, len(tasks), TASKS_PER_IMPORT):
        some = tasks[start : start + TASKS_PER_IMPORT]
        ids += api.request("POST", f"projects/{api.project}/import", some, return_task_ids="true")["task_ids"]
    known = {task: label for task, (_, label) in zip(ids, rows, strict=True)}
    predictions = [
        {"task": task, "result": result(known[task]), "score": 0.5, "model_version": f"{ROUND}{number}-old"}
        for number in range(1, piled_up + 1)
        for task in rng.choice(ids, QUEUE_SIZE, replace=False).tolist()
    ]
    if predictions:
        created = api.request("POST", f"projects/{api.project}/import/predictions", predictions)["created"]
        assert created == len(predictions)
    return api, known


def command(words, studio, api, folder, **options):
    """The arguments and the environment of an `influsub` command for this project."""
    options = {"url": api.url, "project": api.project, "state": folder / "state"} | options
    program = Path(sys.executable).with_name("influsub")
    return {
        "args": [program, *words.split(), *(f"--{name}={value}" for name, value in options.items())],
        "env": os.environ | {"LABEL_STUDIO_API_KEY": studio.token, "XDG_STATE_HOME": str(folder)},
        "stdout": sys.stderr,
    }


def queue_version(api):
    return api.settings("id,model_version")["model_version"]


@contextmanager
def serve(studio, api, folder, seed):
    """Yields a client of the backend, and the seconds from the command to its first queue."""
    port, old_version, started = free_port(), queue_version(api), time.perf_counter()
    with subprocess.Popen(**command("serve", studio, api, folder, port=port, seed=seed)) as process:
        try:
            while queue_version(api) == old_version and process.poll() is None:
                time.sleep(0.25)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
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


def round_seconds(api, known, labels):
    """From the reply to each batch's last label, until the new queue is live."""
    for _ in range(labels // BATCH_SIZE):
        version = queue_version(api)
        for _ in range(BATCH_SIZE):
            task = api.request("GET", f"projects/{api.project}/next/")["id"]
            api.request("POST", f"tasks/{task}/annotations/", {"result": result(known[task])})
        started = time.perf_counter()
        while queue_version(api) == version:
            time.sleep(0.1)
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


def report_requests(api, client):
    body = {"tasks": api.page("id,data", [], 100)["tasks"]}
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


def measure_late_rounds(studio, api, known, folder, seed):
    with serve(studio, api, folder, seed) as (client, seconds):
        print(f"First batch: {seconds:.1f} s")
        status_when(client, lambda status: all(view["in_use"] for view in status["encoders"]["views"]))
        print("Every encoder has joined.", flush=True)
        at_rest(client)
        report("Last label to new queue", round_seconds(api, known, 120), "s")
        status = at_rest(client)
        report("Of that, the round itself", (one["seconds"] for one in status["rounds"][-6:]), "s")
        print(status["finish"]["text"])


def measure_all(studio, api, known, folder, seed, *, is_repeated):
    with serve(studio, api, folder, seed) as (client, seconds):
        print(f"{len(known):,} tasks. First batch: {seconds:.1f} s")
        status_when(client, lambda status: status["connection"]["connected"])
        if is_repeated:  # so that each round works on the whole pool
            at_rest(client)
        report("Last label to new queue", round_seconds(api, known, 100 if is_repeated else 300), "s")
        report("Webhook during a round", webhook_seconds(client), "ms", 1000)
        at_rest(client)
        report_requests(api, client)
    with serve(studio, api, folder, seed) as (client, seconds):
        again = at_rest(client)["tasks"]["encoded_since_start"]
        print(f"Restart: new queue after {seconds:.1f} s, {again} tasks encoded again")
    if not is_repeated:
        with closing(open_state(api, folder / "state")) as state:
            print(compare(open_project(api, state).labeller, {task: (known[task],) for task in known}))
    report("Label Studio's own listing", timed(lambda: list(api.tasks("id,data")), 1), "s")
    for words, options in (("export", {"out": folder / "labels.csv"}), ("audit", {}), ("detach", {})):
        run = partial(subprocess.run, **command(words, studio, api, folder, **options), check=True)
        report(f"influsub {words}", timed(run, 1), "s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", type=int)
    parser.add_argument("--piled-up", type=int, default=0, metavar="ROUNDS")
    parser.add_argument(
        "--labelled", type=int, help="Labels at the start. Default: 20 for each piled-up round."
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for encoder in text_encoders(Options().text_encoder):
        encoder.load()  # the download is not timed
    with tempfile.TemporaryDirectory() as name, Studio((folder := Path(name)) / "studio") as studio:
        studio.wait()
        rng = np.random.default_rng(arguments.seed)
        labelled = arguments.piled_up * BATCH_SIZE if arguments.labelled is None else arguments.labelled
        api, known = create_project(
            studio, arguments.data, arguments.tasks, arguments.piled_up, labelled, rng
        )
        if arguments.piled_up:
            measure_late_rounds(studio, api, known, folder, arguments.seed)
        else:
            measure_all(studio, api, known, folder, arguments.seed, is_repeated=bool(arguments.tasks))


if __name__ == "__main__":
    main()
