"""Runs a Label Studio on loopback, with its calls to the outside switched off."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api

EMAIL = "demo@example.com"
OFFLINE = {
    "LATEST_VERSION_CHECK": "false",
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    # It fetches the tips on its pages from GitHub, with no switch. A proxy of no known kind makes any such
    # request fail before a connection is tried.
    **dict.fromkeys(["http_proxy", "https_proxy"], "offline://nowhere"),
    "no_proxy": "127.0.0.1,localhost",
}
LOCAL_BACKENDS = {
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
    "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
}
START_SECONDS = 600


def free_port(preferred: int = 0) -> int:
    with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", preferred)) as probe:
        return int(probe.getsockname()[1])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def find_program() -> str:
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if program := shutil.which("label-studio", path=folders):
        return program
    raise InputError("Label Studio is not installed. Install influsub-al with its demo extra.")


def private_settings(images: Path | None) -> dict[str, str]:
    """For a Label Studio that is one user's own, and may serve the files in the folder `images`."""
    settings = LOCAL_BACKENDS | {"LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK": "true"}
    if images:
        settings["LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED"] = "true"
        settings["LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT"] = str(images.parent)
    return settings


def read_login(folder: Path) -> tuple[str, str]:
    """The password and the token, which are made on first use."""
    login = folder / "login.json"
    login.touch(mode=0o600)
    if not login.read_text():
        login.write_text(json.dumps([secrets.token_hex(6), secrets.token_hex(20)]))
    password, token = json.loads(login.read_text())
    return password, token


class Studio:
    """Its database, log and login live in `folder`, so a later start finds them again."""

    def __init__(
        self, folder: Path, port: int = 0, settings: Mapping[str, str] = LOCAL_BACKENDS, program: str = ""
    ) -> None:
        self.folder, self.settings, self.program = folder.resolve(), settings, program or find_program()
        self.port = free_port(port)
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.folder / "label-studio.log"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.password, self.token = read_login(self.folder)
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns at once; `wait` returns when it answers."""
        # The user's own Label Studio settings could point this one at a database that matters.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("LABEL_STUDIO_")}
        ours = {
            "LABEL_STUDIO_BASE_DATA_DIR": str(self.folder),
            "LABEL_STUDIO_DJANGO_DB": "sqlite",
            "LABEL_STUDIO_DATABASE_NAME": str(self.folder / "label_studio.sqlite3"),
            "LABEL_STUDIO_HOST": self.url,
            "LABEL_STUDIO_PORT": str(self.port),
            "LABEL_STUDIO_USERNAME": EMAIL,
            "LABEL_STUDIO_PASSWORD": self.password,
            "LABEL_STUDIO_USER_TOKEN": self.token,
        }
        command = [
            self.program,
            "start",
            "--no-browser",
            "--internal-host",
            "127.0.0.1",
            "-p",
            str(self.port),
        ]
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                env={**inherited, **OFFLINE, **self.settings, **ours},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self._process and self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                if httpx.get(f"{self.url}/health/", trust_env=False, timeout=30).is_success:
                    return
            time.sleep(0.25)
        ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
        raise InputError(f"Label Studio did not start. Its log, {self.log}, ends:\n{ending}")

    def stop(self) -> None:
        if self._process:
            self._process.kill()  # its server has no orderly shutdown, and SQLite needs none
            self._process.wait()

    def api(self, project: int = 0) -> Api:
        return Api(self.url, self.token, project)
