"""Label Studio's labelling page and our status page, clicked through in Chromium."""

import csv
import json

from playwright.sync_api import expect

from tests.label_studio.browsing import Annotator
from tests.label_studio.harness import COLLEAGUES, serving, until
from tests.label_studio.samples import TEXT_CONFIG, TEXT_TAG, choices, labelled, result, texts, topic


def numbered(tasks):
    """So that the screen shows which task it is."""
    return [task | {"text": f"{task['text']} {at}"} for at, task in enumerate(tasks)]


def status_page(browser, served):
    page = browser.new_page()
    page.goto(served.backend.url)
    return page


def test_no_submit_is_lost_to_a_round_an_audit_or_detach(studio, project, team, browser):
    owner = project(TEXT_CONFIG, labelled(texts(12)) + numbered(texts(70, seed=1)))
    ann, scripted = Annotator(browser, studio, owner), team(owner)[1]

    def submit_late(submit):
        """On a prediction whose round is over."""
        started_from = owner.api.request("GET", f"predictions/{submit()['parent_prediction']}/")
        assert started_from["model_version"] != owner.version()

    with serving(owner, epsilon=0.5, batch_size=3) as served:
        served.trained_on(12)
        ann.label_all_tasks()
        postponed = ann.task["id"]
        ann.postpone()
        scripted.label(3, topic)
        served.trained_on(15)
        submit_late(ann.submit_and_go_on)

        # A random pick that an earlier round had pre-labelled, opened by its link.
        suggested = {one["task"] for one in owner.predictions() if one["result"]} - {
            postponed,
            ann.task["id"],
        }
        ann.open([one["task"] for one in owner.queue() if not one["result"] and one["task"] in suggested][-1])
        assert ann.ticked() == []
        served.new_round()
        submit_late(ann.submit)
        ann.open(postponed)
        ann.submit()
        served.caught_up(owner)

        owner.run("audit", "--precision", 0.6, "--size", 10)
        sample = {one["task"] for one in owner.queue()[:10]}
        ann.label_all_tasks()
        while ann.task["id"] not in sample:  # Label Studio first gives back the task that she left open
            ann.submit_and_go_on()
        assert ann.ticked() == []
        postponed = ann.task["id"]
        ann.postpone()
        for task in sample - {postponed, ann.task["id"]}:
            scripted.submit({"id": task}, topic(owner.data[task]))
        served.new_round()
        submit_late(ann.submit_and_go_on)
        number = served.caught_up(owner)["round"]
        scripted.label(3, topic)
        status = served.caught_up(owner)
        assert status["round"] > number and status["audit"]["answered"] == 9
        page = status_page(browser, served)
        expect(page.locator("#audit a")).to_have_attribute("href", owner.api.link(postponed))
        ann.open(postponed)
        ann.submit()
        expect(page.locator("#audit")).to_contain_text("accepted")

        owner.run("audit", "--cancel")
        ann.label_all_tasks()
        ann.postpone()
        assert "stay for a day" in owner.run("detach")
        submit_late(ann.submit_and_go_on)


def test_a_finished_audit_survives_enter_a_double_click_and_cancel(project, browser):
    owner = project(TEXT_CONFIG, labelled(texts(30)) + texts(200, seed=1))
    with serving(owner, batch_size=100) as served:
        served.trained_on(30)
        page, questions, replies = status_page(browser, served), [], [False, True]
        page.on(
            "dialog",
            lambda box: (
                questions.append(box.message),
                box.accept() if replies and replies.pop(0) else box.dismiss(),
            ),
        )
        start, precision = page.get_by_role("button", name="Start an audit"), page.get_by_label("Precision")
        expect(start).to_be_disabled()  # at 95%, its sample would be the whole pool

        owner.run("audit", "--precision", 0.7, "--size", 25)
        for one in owner.queue()[:25]:
            owner.submit({"id": one["task"]}, topic(owner.data[one["task"]]))
        expect(page.locator("#audit")).to_contain_text("175 accepted")
        report = served.status()["audit"]

        precision.fill("70")
        precision.press("Enter")
        until(lambda: page.title() and questions)
        assert "result stands until" in questions[0] and served.caught_up(owner)["audit"] == report
        start.dblclick()
        expect(page.locator("#audit")).to_contain_text("0 of 50 answered")
        assert served.status()["finish"]["accepted"] == 175
        assert served.http.post("/audit", json={"again": True}).status_code == 409

        page.get_by_role("button", name="Cancel the audit").dblclick()
        expect(page.locator("#audit")).to_contain_text("175 accepted")
        assert served.http.post("/audit", json={"cancel": True}).status_code == 409
        assert served.http.post("/audit", json={}).status_code == 409
        assert json.loads(owner.run("audit", "--json")) == report | {"lacks": []}


def test_the_status_page_says_only_what_it_knows_and_keeps_text_as_text(project, browser, tmp_path):
    markup = "<img src=x onerror=\"document.title='hacked'\"><b>"
    tasks = [task | {"text": f"{markup} {task['text']}"} for task in texts(100)]
    config = f"<View>{TEXT_TAG}{choices(['food', 'sport', 'money', '&lt;i&gt;odd'])}</View>"
    owner = project(config, [*labelled(tasks[:10]), *tasks[90:], {"text": " ", "truth": "food"}])
    with serving(owner, tmp_path / "state") as served:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(served.backend.url)
        expect(page.locator("#next")).to_contain_text(markup)
        expect(page.locator("#classes")).to_contain_text("<i>odd")
        expect(page.locator("#trend")).to_contain_text("Too few random picks")
        expect(page.locator("#suspects")).to_contain_text("Not checked yet")
        expect(page.locator("#problems a")).to_have_attribute("href", owner.api.link(owner.tasks[-1]))
        expect(page.locator("#connection")).to_contain_text("Connected")
        expect(page.get_by_role("button", name="Start an audit")).to_be_hidden()

        skipped, empty, unknown, *rest = owner.tasks[10:]
        owner.skip({"id": skipped})
        owner.submit({"id": empty}, [])
        owner.submit({"id": unknown}, result("choices", ["travel"]))
        for task, cause in ((skipped, "skipped"), (empty, "no answer"), (unknown, "does not offer")):
            line = page.locator("#left-out li", has_text=cause)
            expect(line.locator("b")).to_have_text("1")
            expect(line.locator("a")).to_have_attribute("href", owner.api.link(task))

        wrong, *_ = owner.add(
            labelled([{"text": "about bread soup cheese apple", "truth": "money"}, *tasks[10:90]])
        )
        suspect = page.locator("#suspects li", has=page.locator(f'a[href="{owner.api.link(wrong)}"]'))
        expect(suspect).to_contain_text("labelled money; the model would say food")
        suspect.get_by_role("button", name="Dismiss").click()
        expect(suspect).to_have_count(0)

        for task in rest:
            owner.submit({"id": task}, topic(owner.data[task]))
        expect(page.locator("#finish h2")).to_have_text(
            "Finished: 100 labelled by people, 2 without an answer"
        )
        assert "hacked" not in page.title() and not page.locator("main img").count()
        assert all(url.startswith(served.backend.url) for url in requests)
    expect(page.locator("#doing")).to_contain_text("does not answer")
    expect(page.locator("#connection")).to_have_text("The backend is down.")
    with serving(owner, tmp_path / "state") as served:
        assert wrong not in [
            one["task"] for one in served.when(lambda status: status["reviewed"])["suspects"]
        ]


def test_two_annotators_label_a_project_to_finished_and_download_it(studio, project, browser):
    owner = project(TEXT_CONFIG, labelled(texts(15)) + numbered(texts(300, seed=1)))
    people = [Annotator(browser, studio, owner, email) for email in COLLEAGUES]
    with serving(owner, precision=0.8, batch_size=10) as served:
        served.trained_on(15)
        page = status_page(browser, served)
        expect(page.locator("#finish [aria-current]")).to_have_text("Learning")
        for person in people:
            person.label_all_tasks()
        phases = set()
        while (phase := served.caught_up(owner)["finish"]["phase"]) != "finished":
            if phase == "checking" and phase not in phases:
                expect(page.locator("#finish h2")).to_contain_text("more labels to finish")
            phases.add(phase)
            for person in people:
                person.submit_and_go_on()
        by_people = len(owner.answered())
        text = f"Finished: {by_people} labelled by people, {315 - by_people} accepted"
        expect(page.locator("#finish h2")).to_have_text(f"{text}, at least 80% right with 90% certainty")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the labels").click()
        with download.value.path().open(newline="") as file:
            rows = list(csv.DictReader(file))
    assert "checking" in phases and by_people < 150
    assert len({one["completed_by"] for one in owner.annotations()}) == 3
    assert {int(row["id"]) for row in rows if row["source"] == "human"} == owner.answered()
    accepted = [row["label"] == row["truth"] for row in rows if row["source"] == "accepted"]
    assert len(accepted) == 315 - by_people and sum(accepted) >= 0.8 * len(accepted)
