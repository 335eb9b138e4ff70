import os
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import Error, sync_playwright

from influsub_al.local.studio import LOCAL_BACKENDS, Studio
from tests.label_studio import browsing, harness, postgresql

SHORT_TOKENS = """
from datetime import timedelta
from core.settings.base import *  # this and SENTRY_DSN are read while the stock settings are being imported

SENTRY_DSN = ""

from label_studio.core.settings.label_studio import *

SIMPLE_JWT = {"ACCESS_TOKEN_LIFETIME": timedelta(seconds=4)}
"""
ON_POSTGRESQL = """
import os

os.environ.update(
    LABEL_STUDIO_DJANGO_DB="postgresql",
    LABEL_STUDIO_POSTGRE_HOST="127.0.0.1",
    LABEL_STUDIO_POSTGRE_PORT="{port}",
    LABEL_STUDIO_POSTGRE_USER="postgres",
    LABEL_STUDIO_POSTGRE_NAME="postgres",
)
from core.settings.base import *

SENTRY_DSN = ""

from label_studio.core.settings.label_studio import *
"""


@pytest.fixture(autouse=True)
def own_state_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))


@pytest.fixture(scope="session")
def installed():
    harness.install_label_studio()
    return str(harness.PROGRAM)


def lacking(what):
    """CI must run everything."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


@contextmanager
def team_studio(folder, program, **settings):
    """One that lets local backends connect, with three users."""
    settings |= LOCAL_BACKENDS | {"AWS_EC2_METADATA_DISABLED": "true"}
    with Studio(folder, settings=settings, program=program) as server:
        server.wait()
        server.colleagues = [harness.personal_token(server, email) for email in harness.COLLEAGUES]
        yield server


@pytest.fixture(scope="session")
def sqlite_studio(installed, tmp_path_factory):
    with team_studio(harness.with_empty_database(tmp_path_factory.mktemp("studio")), installed) as server:
        yield server


@pytest.fixture(scope="session")
def postgresql_studio(installed, tmp_path_factory):
    if not (programs := postgresql.find_programs()):
        lacking("PostgreSQL's initdb and postgres")
    folder = tmp_path_factory.mktemp("postgresql-studio")
    with postgresql.running(programs) as port:
        (folder / "on_postgresql.py").write_text(ON_POSTGRESQL.format(port=port))
        with team_studio(
            folder, installed, DJANGO_SETTINGS_MODULE="on_postgresql", PYTHONPATH=str(folder)
        ) as server:
            assert not (folder / harness.DATABASE).exists()
            yield server


@pytest.fixture
def studio(request):
    """On SQLite, unless the test is marked `on_both_databases`."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_studio")


@pytest.fixture
def team(studio):
    """For a project's owner, all three of its annotators."""
    return lambda owner: [owner, *(harness.Person(studio.url, one, owner.id) for one in studio.colleagues)]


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

        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.do_GET()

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
        except Error as error:
            lacking(f"Chromium on PATH, or `playwright install chromium`: {error}")
        yield browsing.new_context(chromium)
        chromium.close()
