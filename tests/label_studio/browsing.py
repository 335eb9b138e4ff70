"""People who click through Label Studio's own pages."""

from playwright.sync_api import expect

from influsub_al.local.studio import EMAIL

PATIENCE = 90_000

expect.set_options(timeout=PATIENCE)


def new_context(chromium):
    context = chromium.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(PATIENCE)
    return context


class Annotator:
    """Logged in, in a browser profile of their own. `task` is the one on the screen."""

    def __init__(self, browser, studio, owner, email=EMAIL):
        self.page, self._api, self.task = new_context(browser.browser).new_page(), owner.api, None
        self.page.route("**/heidi-tips*", lambda route: route.abort())  # the server would ask GitHub
        self.page.goto(f"{studio.url}/user/login/?next=/health/")
        self.page.fill("[name=email]", email)
        self.page.fill("[name=password]", studio.password)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def _take_next(self, action):
        with self.page.expect_response(lambda reply: "id=next_task" in reply.url) as served:
            outcome = action()
        self._wait_for(served.value.json())
        return outcome

    def _wait_for(self, task):
        self.task = task
        expect(
            self.page.locator(".lsf-main-view").get_by_text(task["data"]["text"], exact=True)
        ).to_be_visible()

    def label_all_tasks(self):
        self.page.goto(self._api.link())
        self._take_next(self.page.get_by_role("button", name="Label All Tasks").click)

    def open(self, task):
        self.page.goto(self._api.link(task))
        self._wait_for(self._api.request("GET", f"tasks/{task}/"))

    def ticked(self):
        return [box.get_attribute("name") for box in self.page.locator(".lsf-choices input:checked").all()]

    def postpone(self):
        self._take_next(self.page.get_by_test_id("next-task").click)

    def submit(self):
        """The true label. Returns the annotation that was sent, which must have been saved."""
        self.page.locator(f'.lsf-choices input[name="{self.task["data"]["truth"]}"]').check()
        with self.page.expect_response(
            lambda reply: reply.request.method == "POST" and "/annotations" in reply.url
        ) as saved:
            self.page.get_by_test_id("bottombar-submit-button").click()
        assert saved.value.status == 201, saved.value.text()
        return saved.value.request.post_data_json

    def submit_and_go_on(self):
        return self._take_next(self.submit)
