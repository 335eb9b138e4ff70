import os
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import Error, sync_playwright

from influsub_al.local.studio import Studio
from tests.label_studio import harness

SHORT_TOKENS = """
from datetime import timedelta
from core.settings.base import *  # this and SENTRY_DSN are read while the stock settings are being imported

SENTRY_DSN = ""

from label_studio.core.settings.label_studio import *

SIMPLE_JWT = {"ACCESS_TOKEN_LIFETIME": timedelta(seconds=4)}
"""


@pytest.fixture(autouse=True)
def own_state_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))


@pytest.fixture(scope="session")
def installed():
    harness.install_label_studio()
    return str(harness.PROGRAM)


@pytest.fixture(scope="session")
def studio(installed, tmp_path_factory):
    """One that lets local backends connect, with three users."""
    with Studio(harness.with_empty_database(tmp_path_factory.mktemp("studio")), program=installed) as server:
        server.wait()
        server.colleagues = [harness.personal_token(server, f"{name}@example.com") for name in "bc"]
        yield server


@pytest.fixture(scope="session")
def stock_studio(installed, tmp_path_factory):
    """Stock security settings. Access tokens last four seconds here instead of five minutes."""
    folder = harness.with_empty_database(tmp_path_factory.mktemp("stock"))
    (folder / "short_tokens.py").write_text(SHORT_TOKENS)
    (folder / "files" / "images").mkdir(parents=True)
    settings = {
        "DJANGO_SETTINGS_MODULE": "short_tokens",
        "PYTHONPATH": str(folder),
        "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED": "true",
        "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT": str(folder / "files"),
    }
    with Studio(folder, settings=settings, program=installed) as server:
        server.wait()
        server.personal_token = harness.personal_token(server)
        yield server


@pytest.fixture
def project(studio):
    return partial(harness.new_project, studio.url, studio.token)


@pytest.fixture
def website():
    """A web server on loopback. `pages` maps a path to its body, or to (status, headers, body)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers))
            page = server.pages.get(self.path, (404, {}, b""))
            status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def browser():
    """Chromium from PATH, or else Playwright's own. It can reach loopback only."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(
                executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            )
        except Error:
            if os.environ.get("CI") == "true":
                raise
            pytest.skip("needs Chromium on PATH, or `playwright install chromium`")
        context = chromium.new_context(viewport={"width": 1280, "height": 900})
        context.set_default_timeout(90_000)
        context.route(
            "**/heidi-tips*", lambda route: route.abort()
        )  # Label Studio would fetch it from GitHub
        yield context
        chromium.close()
