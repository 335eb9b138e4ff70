"""What the backend is doing and what went wrong, for the terminal and the status page."""

import logging
import time
from typing import Any

from influsub_al.errors import InputError

log = logging.getLogger("influsub")

LOG_SECONDS = 10


class Reporter:
    """Written by the loop and read by the server's thread, so each value is replaced whole."""

    def __init__(self) -> None:
        self.doing: dict[str, Any] = {"text": "Starting", "done": 0, "total": 0}
        self.last_error: dict[str, Any] | None = None
        self.notices: dict[str, str] = {}
        self._logged_at = time.monotonic()

    def progress(self, text: str, done: int = 0, total: int = 0) -> None:
        self.doing = {"text": text, "done": done, "total": total}
        if total and time.monotonic() > self._logged_at + LOG_SECONDS:
            self._logged_at = time.monotonic()
            log.info("%s: %s of %s", text, f"{done:,}", f"{total:,}")

    def notice(self, topic: str, text: str | None) -> None:
        """With no text, the topic's notice is taken down."""
        if text and self.notices.get(topic) != text:
            log.warning("%s", text)
        self.notices = {name: one for name, one in (self.notices | {topic: text}).items() if one}

    def fail(self, error: Exception, context: str = "", *, ongoing: bool = False) -> None:
        expected = isinstance(error, InputError)
        message = context + (str(error) if expected else f"{type(error).__name__}: {error}")
        if not (self.last_error and self.last_error["ongoing"] and self.last_error["message"] == message):
            log.error("%s", message, exc_info=None if expected or context else error)
        self.last_error = {"message": message, "time": time.time(), "ongoing": ongoing}

    def recover(self) -> None:
        if self.last_error and self.last_error["ongoing"]:
            log.info("Working again.")
            self.last_error = self.last_error | {"ongoing": False}
