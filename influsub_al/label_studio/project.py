"""One project as a learning problem: its config, tasks, features and model. It only reads Label Studio."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from threadpoolctl import threadpool_limits

from influsub_al.errors import InputError
from influsub_al.features.near_copies import near_copies
from influsub_al.label_studio.api import Api
from influsub_al.label_studio.config import Config, read_config
from influsub_al.label_studio.labels import Label
from influsub_al.label_studio.media import Fetcher
from influsub_al.label_studio.mirror import Mirror
from influsub_al.label_studio.model import Guess, Model, Target, raw_inputs
from influsub_al.label_studio.options import Options
from influsub_al.label_studio.pool import Pool
from influsub_al.label_studio.state import State
from influsub_al.query.selection import choose_batch

# What is being done, and how far it is (0 of 0 where that is unknown).
Progress = Callable[[str, int, int], None]

ROWS_PER_GUESS = 20_000
SCALE_ROWS = 200


@dataclass(frozen=True)
class Pick:
    task: int
    reason: str  # "influence", "random", "audit", or "leftover" at the very end of the pool
    guess: Guess | None = None
    expected_drop: float | None = None
    settles: list[int] = field(default_factory=list)


class Project:
    def __init__(
        self, api: Api, options: Options, state: State, progress: Progress, *, keep_data: bool = False
    ) -> None:
        self.api, self.options, self.state, self.progress = api, options, state, progress
        self._keep_data = keep_data
        self.fetch = Fetcher(api, private=options.allow_private_urls, files=options.allow_files)
        self._own_estimator = options.own_estimator()
        self._load(read_config(api.settings("id,label_config")["label_config"], options))

    def follow_config(self, xml: str) -> bool:
        """Starts afresh if the config now asks for something else, and says whether it did."""
        config = read_config(xml, self.options)
        if changed := config != self.config:
            old_pool = self.pool
            self._load(config)
            old_pool.close()
        return changed

    def _load(self, config: Config) -> None:
        wrong_kind = is_classifier if config.control.numeric else is_regressor
        if self._own_estimator is not None and wrong_kind(self._own_estimator):
            needed = "regressor" if config.control.numeric else "classifier"
            raise InputError(f"The control {config.control.name} needs a {needed}, which your model is not.")
        mirror = Mirror(self.api, config, keep_data=self._keep_data)
        mirror.load(lambda done, total: self.progress("Reading tasks", done, total))
        self.progress("Loading the encoder", 0, 0)
        pool = Pool(mirror, self.options, self.state, self.fetch)
        pool.absorb()
        self.config, self.mirror, self.pool = config, mirror, pool
        self.model: Model | None = None
        self.trained_on: list[int] = []

    def report_encoding(self) -> None:
        total = len(self.mirror.tasks)
        self.progress("Encoding tasks", total - len(self.pool.backlog), total)

    def encode_all(self) -> None:
        self.pool.absorb()
        while self.pool.backlog:
            self.report_encoding()
            time.sleep(0.1)
            self.pool.absorb()

    def labelled(self) -> tuple[list[int], list[int]]:
        """The usable labelled tasks to train on, and those to validate on."""
        answers = self.mirror.answers
        usable = sorted(answers.keys() & self.pool.ready.keys())
        aside = self.options.validate_on_ground_truth
        validation = [key for key in usable if aside and answers[key].ground_truth]
        return sorted(set(usable).difference(validation)), validation

    def labels(self, keys: Sequence[int]) -> list[Label]:
        return [self.mirror.answers[key].label for key in keys]

    def inputs(self, keys: Sequence[int]) -> Any:
        if self.options.pipeline:
            return raw_inputs(self.pool.frame(keys), self.pool.encoder.encoded_kinds)
        return self.pool.features(keys)

    def train(self) -> None:
        """Fits the model to the labels so far. There is none until two of them differ."""
        if not self.pool.ready:
            self.model, self.trained_on = None, []
            return
        self.pool.assemble()
        training, validation = self.labelled()
        target = Target(self.config.control, self.labels(training + validation))
        labels = self.labels(training)
        try:
            model = self.fit(target, training, labels) if len(set(labels)) > 1 else None
        except Exception:
            self.model, self.trained_on = None, []
            raise
        self.model, self.trained_on = model, training if model else []

    def fit(self, target: Target, training: Sequence[int], labels: Sequence[Label]) -> Model:
        own = self._own_estimator
        estimator = clone(self.pool.default_model(target.kind) if own is None else own)
        with threadpool_limits(1, "blas"):  # a fit is many small products, which more threads only slow down
            estimator.fit(self.inputs(training), target.encode(labels))
        target.guess(estimator, self.inputs(training[:1]))  # some only find out here that labels are too few
        assembler = None if self.options.pipeline else self.pool.assembler
        return Model(self.config, self.pool.encoder, assembler, target, estimator)

    def guess(self, keys: Sequence[int]) -> dict[int, Guess]:
        """What the model says of these tasks; nothing while there is no model."""
        guesses: dict[int, Guess] = {}
        for start in range(0, len(keys), ROWS_PER_GUESS):
            if self.model:
                some = keys[start : start + ROWS_PER_GUESS]
                found = self.model.target.guess(self.model.estimator, self.inputs(some))
                guesses.update(zip(some, found, strict=True))
        return guesses

    def candidates(self, excluded: Collection[int] = ()) -> list[int]:
        return [key for key in self.mirror.untouched(sorted(self.pool.ready)) if key not in excluded]

    def choose(self, candidates: list[int], size: int, rng: np.random.Generator) -> list[Pick]:
        """The next tasks in order, by the model of the last `train`."""
        if not candidates:
            return []
        training, validation = self.labelled()
        model, held_out = self.model, {}
        if model:
            estimator, target, inputs = model.estimator, model.target, self.inputs
            if validation:
                held_out = {"X_val": inputs(validation), "y_val": target.encode(self.labels(validation))}
        else:
            target, inputs = Target(self.config.control, self.labels(training)), self.pool.features
            estimator = self.pool.default_model(target.kind)
        batch = choose_batch(
            estimator,
            inputs(training) if training else None,
            target.encode(self.labels(training)) if training else None,
            inputs(candidates),
            min(size, len(candidates)),
            epsilon=self.options.epsilon,
            random_state=int(rng.integers(2**32)),
            **held_out,
        )
        chosen = [candidates[at] for at in batch.positions]
        guesses = self.guess(chosen)
        picks = [
            Pick(key, "random", guesses.get(key))
            if np.isnan(drop)
            else Pick(
                key, "influence", guesses.get(key), float(drop), [candidates[at] for at in near if at >= 0]
            )
            for key, drop, near in zip(chosen, batch.drops, batch.settles, strict=True)
        ]
        return self._near_copies_last(picks, rng.choice(candidates, SCALE_ROWS).tolist())

    def _near_copies_last(self, picks: list[Pick], sample: list[int]) -> list[Pick]:
        """A large cluster of like texts can earn several picks, but to a person it is one question."""
        ranked = [pick for pick in picks if pick.reason == "influence"]
        if not ranked or set(self.pool.encoder.kinds.values()) != {"text"}:
            return picks
        copies = near_copies(self.pool.features([pick.task for pick in ranked]), self.pool.features(sample))
        reordered = (ranked[at] for at in np.argsort(copies, kind="stable"))
        return [next(reordered) if pick.reason == "influence" else pick for pick in picks]
