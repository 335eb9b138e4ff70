"""The queue and its old versions, on each database that Label Studio runs on."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from influsub_al.label_studio import queue as queue_module
from influsub_al.label_studio import versions
from influsub_al.label_studio.api import Api, LabelStudioError
from influsub_al.label_studio.versions import Version, expired, list_versions
from influsub_al.server import loop as loop_module
from influsub_al.server.folder import open_state
from influsub_al.server.loop import Loop, Signals
from influsub_al.server.options import Options
from influsub_al.server.project import Project
from influsub_al.server.reporter import Reporter
from tests.label_studio.harness import on_both_databases, serving, serving_until_killed, until
from tests.label_studio.samples import TEXT_CONFIG, TOPICS, labelled, result, texts, topic


def names(owner):
    return {one.name for one in list_versions(owner.api)}


@on_both_databases
def test_old_versions_disturb_nothing_until_they_expire(project, team, monkeypatch):
    monkeypatch.setattr(loop_module, "TIDY_SECONDS", 0.5)
    monkeypatch.setattr(loop_module, "REFRESH_SECONDS", 0.1)
    owner = project(TEXT_CONFIG, labelled(texts(9)) + texts(75, seed=1))
    _, early, forgetful = team(owner)
    with serving(owner, epsilon=0.5) as served:
        served.trained_on(9)
        first_version, held, forgotten = owner.version(), early.next(), forgetful.next()
        earlier, told_otherwise = [], 0
        for done in (15, 21, 27):
            queue = [one for one in owner.queue() if one["task"] not in (held["id"], forgotten["id"])]
            tasks = owner.label(6, topic)
            assert [task["predictions"] for task in tasks] == [[one] for one in queue[:6]]
            told_otherwise += sum(
                old["task"] == one["task"] and old["result"] != one["result"]
                for one in queue[:6]
                for old in earlier
            )
            earlier += queue
            served.trained_on(done)
        assert told_otherwise and len(names(owner)) == 4
        assert held["predictions"][0]["model_version"] == first_version
        early.submit(held, topic(held["data"]))

        monkeypatch.setattr(versions, "KEEP_SECONDS", -1)
        until(lambda: names(owner) == {owner.version()})
        assert not owner.miscounted() and served.status()["last_error"] is None
    with pytest.raises(LabelStudioError, match="parent_prediction"):  # which is why they stay for so long
        forgetful.submit(forgotten, topic(forgotten["data"]))

    monkeypatch.setattr(versions, "KEEP_SECONDS", 3600)
    opened = early.next()
    assert "stay for a day" in owner.run("detach") and "stay for a day" in owner.run("detach")
    assert opened["predictions"] and early.submit(opened, topic(opened["data"]))
    assert not early.next()["predictions"] and owner.settings()["sampling"] == "Sequential sampling"
    monkeypatch.setattr(versions, "KEEP_SECONDS", -1)
    assert "Removed our predictions" in owner.run("detach")
    assert not owner.predictions() and not owner.miscounted()
    assert "nothing of ours" in owner.run("detach")


def test_a_version_expires_a_day_after_it_was_replaced_and_not_after_it_was_written():
    hours = {
        "theirs": 0,
        "influsub-model-1": 0,
        "influsub-accepted-1": 0,
        "influsub-still-open": 0,
        "influsub-round-9-a": 1,
        "influsub-round-10-crashed": 2,
        "influsub-round-10-b": 50,
        "influsub-round-11-c": 60,
        "influsub-accepted-2": 70,
    }
    listed = [Version(name, 1, hour * 3600) for name, hour in reversed(hours.items())]
    gone = [expired(listed, hour * 3600) for hour in (25, 74, 76, 86, 1000)]
    assert gone == [
        [],
        *(list(hours)[3:end] for end in (4, 5, 7)),
        [*list(hours)[3:7], "influsub-accepted-1"],
    ]


@on_both_databases
def test_annotators_who_outrun_a_round_get_the_ranked_reserve(project):
    owner = project(TEXT_CONFIG, texts(150))
    with serving(owner, batch_size=3, prelabels=False) as served:
        served.trained_on(0)
    queue = [one["task"] for one in owner.queue()]
    assert [task["id"] for task in owner.label(12, topic)] == queue[:12]
    with serving(owner, batch_size=3, prelabels=False, poll=3600) as served:
        served.trained_on(12)
        assert len(owner.queue()) > len(queue)  # at this speed, the reserve must grow to outlast a poll
        assert not any(one["result"] for one in owner.queue())


def test_postponed_tasks_do_not_use_up_the_reserve(project):
    owner = project(TEXT_CONFIG, labelled(texts(9)) + texts(150, seed=1))
    with serving(owner, batch_size=1, poll=0.1) as served:
        served.backend.loop.project.mirror.speed = lambda: 0.0
        served.trained_on(9)
        queue = [one["task"] for one in owner.queue()]
        for task in queue[:15]:
            owner.postpone({"id": task})
        assert owner.label(1, topic)[0]["id"] == queue[15]
        assert served.trained_on(10)["rounds"][-1]["queued"] == len(queue) + 15


@on_both_databases
def test_a_large_projects_queue_is_written_task_by_task_in_the_same_order(project, monkeypatch):
    monkeypatch.setattr(versions, "BARE_PER_WRITE", 1)
    owner = project(TEXT_CONFIG, labelled(texts(9)) + texts(80, seed=1))
    with serving(owner) as served:
        served.trained_on(9)
        picks = [pick.key for pick in served.backend.loop.project.labeller.picks]
    assert [one["task"] for one in owner.queue()] == picks and len(picks) > queue_module.HEAD


class Crash(BaseException):
    pass


class CrashingApi(Api):
    """Dies right after its nth write."""

    writes_left = 0

    def request(self, method, *arguments, **params):
        reply = super().request(method, *arguments, **params)
        self.writes_left -= method != "GET"
        if not self.writes_left:
            raise Crash
        return reply


@on_both_databases
def test_a_crash_after_any_write_leaves_a_whole_queue(project, tmp_path, monkeypatch):
    owner = project(TEXT_CONFIG, labelled(texts(9)) + texts(120, seed=1))
    with serving(owner) as served:
        served.trained_on(9)
    annotations = owner.annotations()
    monkeypatch.setattr(versions, "KEEP_SECONDS", -1)  # so that deletions are among the writes
    monkeypatch.setattr(loop_module, "REFRESH_SECONDS", -1)
    for writes in itertools.count(1):
        api = CrashingApi(owner.api.url, owner.token, owner.id)
        api.writes_left = writes
        try:
            with closing(open_state(api, tmp_path / f"wiped-{writes}")) as state:
                reporter = Reporter()
                source = Project(api, Options(text_encoder="tfidf"), state, reporter.progress)
                loop = Loop(source, reporter, Signals())
                while loop.step():
                    pass
            break
        except Crash:
            assert len(owner.queue()) >= 46
    assert writes > 3 and names(owner) == {owner.version()}
    assert owner.annotations() == annotations and not owner.miscounted()


class Restless:
    """An annotator who does all that the labelling page allows, in a seeded order."""

    def __init__(self, person, seed, tasks):
        self.person, self.tasks, self.random = person, tasks, random.Random(seed)
        self.left_open, self.stale = [], 0

    def work(self, steps):
        person, earlier, self.left_open = self.person, self.left_open, []
        for action in self.random.choices(["submit", "postpone", "skip", "link"], [5, 2, 1, 2], k=steps):
            if action == "link":
                self.left_open.append(person.open(self.random.choice(self.tasks)))
            elif action == "postpone":
                person.postpone(task := person.next())
                self.left_open.append(task)
            elif action == "skip":
                person.skip(person.next())
            else:
                person.label(1, as_people_say)
        for task in earlier:
            self.stale += (
                bool(task["predictions"]) and task["predictions"][0]["model_version"] != person.version()
            )
            person.submit(task, as_people_say(task["data"]))


def as_people_say(data):
    return result("choices", [data["said"]])


@on_both_databases
def test_no_submit_is_refused_or_lost_while_the_backend_is_killed_and_restarted(project, team, tmp_path):
    rng = random.Random(0)
    tasks = [task | {"said": rng.choice([task["truth"]] * 9 + list(TOPICS))} for task in texts(220)]
    owner = project(TEXT_CONFIG, tasks)
    people = [Restless(person, seed, owner.tasks) for seed, person in enumerate(team(owner))]
    with ThreadPoolExecutor(3) as threads:
        for _ in range(3):
            with serving_until_killed(owner, tmp_path, "--batch-size", 4) as served:
                served.when(lambda _: "Round" in served.output())
                answered = len(owner.answered())
                working = [threads.submit(one.work, 11) for one in people]
                until(lambda: len(owner.answered()) >= answered + 10 or all(one.done() for one in working))  # noqa: B023
            for one in working:
                one.result()
        list(threads.map(lambda one: one.work(0), people))
    assert sum(one.stale for one in people) >= 10
    stored = {
        task["id"]: one["result"][0]["value"]["choices"][0]
        for task in owner.api.tasks("id,annotations,result,was_cancelled")
        for one in task["annotations"]
        if not one["was_cancelled"]
    }
    rows, output = owner.export(tmp_path)
    assert {task: row["label"] for task, row in rows.items() if row["source"] == "human"} == stored
    assert len(stored) > 50 and f"{len(stored)} labelled by people" in output


@on_both_databases
def test_three_people_label_at_once(project, team):
    owner = project(TEXT_CONFIG, [*texts(250), *labelled(texts(9, seed=1))])
    with serving(owner) as served:
        served.trained_on(9)
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(lambda person: person.label(7, topic), team(owner)))
        status = served.caught_up(owner)
        assert len(owner.annotations()) == 9 + 21
        assert status["tasks"]["trained_on"] > 9 and not (status["last_error"] or {}).get("ongoing")
