"""What we change in a project, and how to undo it without our state: its description keeps the old values."""

import base64
import json
import re
from contextlib import suppress

from influsub_al.label_studio.api import Api, Json, LabelStudioError
from influsub_al.label_studio.versions import ROUND, withdraw

TITLE = "influsub-al"
MARK = "X-Influsub"
USER = "influsub"
# With the second one on, each listing of tasks would make Label Studio ask us to predict them all.
WANTED = {"sampling": "Uncertainty sampling", "evaluate_predictions_automatically": False}
SETTINGS = f"id,title,description,label_config,model_version,show_collab_predictions,{','.join(WANTED)}"
NOTE_START = "Tasks are ordered by influsub-al. `influsub detach` removes this line and restores "
NOTE = re.compile(rf"(?:\r?\n\r?\n)?{re.escape(NOTE_START)}(\{{.*\}})")


def read_note(settings: Json) -> Json | None:
    found = NOTE.search(settings["description"] or "")
    with suppress(ValueError):
        if found:
            return {
                key: value for key, value in json.loads(found[1]).items() if key in (*WANTED, "model_version")
            }
    return None


def attach(api: Api, settings: Json, remembered: Json | None) -> tuple[Json, list[str]]:
    """Sets what the queue needs. Returns the values from before our time, and the settings it had to set."""
    changes = {name: value for name, value in WANTED.items() if settings[name] != value}
    noted = read_note(settings)
    version = settings["model_version"]
    before = {name: settings[name] for name in changes} | (noted or remembered or {})
    before.setdefault("model_version", "" if (version or "").startswith(ROUND) else version)
    if changes or before != noted:
        description = NOTE.sub("", settings["description"] or "")
        note = NOTE_START + json.dumps(before)
        # One request, so that a setting is never changed without its old value being kept.
        api.change_settings(**changes, description=f"{description}\n\n{note}" if description else note)
    return before, list(changes)


def describe(before: Json) -> str:
    changes = [f"{name} to {WANTED[name]!r} (was {before[name]!r})" for name in WANTED if name in before]
    changes.append(f"model_version to each new queue (was {before['model_version']!r})")
    return (
        f"In the project's settings we set {', '.join(changes)}, and note the old values in its description. "
        "`influsub detach` restores them."
    )


def basic_authorization(password: str) -> str:
    return "Basic " + base64.b64encode(f"{USER}:{password}".encode()).decode()


def connect(api: Api, url: str, password: str | None) -> str | None:
    """Registers our webhook and backend. Returns why not, if Label Studio refuses either."""
    headers = {MARK: "1"} | ({"Authorization": basic_authorization(password)} if password else {})
    hook = {"url": f"{url}/webhook", "headers": headers, "send_payload": False, "is_active": True}
    login = {"auth_method": "BASIC_AUTH", "basic_auth_user": USER, "basic_auth_pass": password}
    backend = {"project": api.project, "url": url} | (login if password else {"auth_method": "NONE"})
    try:
        # The webhook first: it is what speeds up rounds, and a refused one would leave a backend half made.
        hooks = api.request("GET", "webhooks/", project=api.project)
        if ours := _our_hooks(hooks):
            api.request("PATCH", f"webhooks/{ours[0]['id']}/", hook)
        elif not any(other["url"] == hook["url"] for other in hooks):
            api.request("POST", "webhooks/", hook | {"project": api.project, "send_for_all_actions": True})
        backends = api.request("GET", "ml/", project=api.project)
        if ours := _our_backends(backends):
            api.request("PATCH", f"ml/{ours[0]['id']}", backend)
        elif not backends:
            api.request("POST", "ml/", backend | {"title": TITLE})
        elif backends[0]["url"].rstrip("/") != url:
            return "the project already has another model connected"
    except LabelStudioError as error:
        if error.status == 403:
            return (
                "it refuses local addresses unless it is started with ML_BLOCK_LOCAL_IP=false and "
                "SSRF_PROTECTION_ENABLED=false, which weaken its protection against requests to your network"
            )
        if error.status == 400:
            return f"it cannot reach {url} (see --public-url)"
        if error.status is None or error.status >= 429:
            raise  # it may pass, so the loop tries again
        return str(error)
    return None


def _our_hooks(hooks: list[Json]) -> list[Json]:
    return [hook for hook in hooks if MARK in (hook["headers"] or {})]


def _our_backends(backends: list[Json]) -> list[Json]:
    return [backend for backend in backends if backend["title"] == TITLE]


def detach(api: Api, remembered: Json | None, *, now: bool = False) -> list[str]:
    """Undoes all of ours, and says what that was. The note goes last, so a broken run can be repeated."""
    done = []
    for hook in _our_hooks(api.request("GET", "webhooks/", project=api.project)):
        api.request("DELETE", f"webhooks/{hook['id']}/")
        done.append("Removed our webhook.")
    for backend in _our_backends(api.request("GET", "ml/", project=api.project)):
        api.request("DELETE", f"ml/{backend['id']}")
        done.append("Disconnected our model.")
    settings = api.settings(SETTINGS)
    before = read_note(settings) or remembered or {}
    # A setting that someone has changed since is theirs now.
    restored = {name: before[name] for name in WANTED if name in before and settings[name] == WANTED[name]}
    version = settings["model_version"]
    if not version or version.startswith(ROUND):
        version = before.get("model_version", version and "")
    # First, because deleting a version can blank the project's, whichever that is.
    done += withdraw(api, settings["model_version"] or "", now=now)
    if version is not None and version != api.settings("id,model_version")["model_version"]:
        try:
            api.change_settings(model_version=version)
            done.append(f"Set model_version back to {version!r}.")
        except LabelStudioError as error:
            if error.status != 400:
                raise
            done.append(f"Left model_version empty: {version!r} no longer exists.")
    if restored or NOTE.search(settings["description"] or ""):
        api.change_settings(**restored, description=NOTE.sub("", settings["description"] or ""))
        done += [f"Set {name} back to {value!r}." for name, value in restored.items()]
        done.append("Removed our line from the description.")
    return done
