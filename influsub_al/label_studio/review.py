"""Looks for labels that are likely wrong, in a thread of its own so that no round waits for it."""

import logging
import math
import threading
import time
from collections import Counter
from typing import Any

import numpy as np

from influsub_al.label_studio.labels import Label
from influsub_al.label_studio.model import Model
from influsub_al.label_studio.project import Project
from influsub_al.subset.suspects import suspect_labels

log = logging.getLogger("influsub")

MIN_LABELS = 30
MIN_EXAMPLES = 5  # the few examples of a new class always surprise the model
SHOWN = 10
TIME_SHARE = 0.05


class Reviewer:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.suspects: list[tuple[int, Label]] = []  # each task with the label that is in doubt
        self._model: Model | None = None
        self._not_before = 0.0

    def keep_up(self) -> None:
        project, model = self.project, self.project.model
        if not model or model is self._model or time.monotonic() < self._not_before:
            return
        self._model, keys = model, project.labelled()[0]
        if len(keys) >= MIN_LABELS and project.pool.has_features(keys):
            self._not_before = math.inf
            arguments = (model, keys, project.inputs(keys), project.labels(keys))
            threading.Thread(target=self._review, args=arguments, daemon=True).start()

    def _review(self, model: Model, keys: list[int], X: Any, labels: list[Label]) -> None:
        started = time.monotonic()
        try:
            losses = suspect_labels(model.estimator, X, model.target.encode(labels))
        except Exception as error:  # a user's model may not bear being refitted to part of the labels
            log.warning("Could not look for wrong labels: %s", error)
        else:
            counts = Counter(labels)
            is_class = model.target.kind == "class"
            # A class: less likely than a fraction of blind chance. Otherwise: far beyond the usual loss.
            limit = math.log(max(10, 2 * len(counts))) if is_class else max(8 * losses.mean(), 1e-9)
            self.suspects = [
                (keys[at], labels[at])
                for at in np.argsort(-losses)
                if losses[at] > limit and (not is_class or counts[labels[at]] >= MIN_EXAMPLES)
            ][:SHOWN]
        now = time.monotonic()
        self._not_before = now + (now - started) / TIME_SHARE
