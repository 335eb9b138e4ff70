"""A Label Studio project as the source of a `Labeller`. It only reads Label Studio."""

from collections.abc import Callable
from dataclasses import replace

from influsub_al.errors import InputError
from influsub_al.features import Featurizer
from influsub_al.features.pool import Pool
from influsub_al.label_studio.api import Api
from influsub_al.label_studio.media import TaskFetcher
from influsub_al.label_studio.mirror import Mirror
from influsub_al.label_studio.predictions import OwnPredictions
from influsub_al.label_studio.questions import Config, read_config, with_guesses
from influsub_al.labelling.labeller import Labeller
from influsub_al.labelling.state import State
from influsub_al.labelling.status import describe_gaps
from influsub_al.server.options import Options

# What is being done, and how far it is (0 of 0 where that is unknown).
OnStage = Callable[[str, int, int], None]


class Project:
    def __init__(
        self, api: Api, options: Options, state: State, progress: OnStage, *, keep_data: bool = False
    ) -> None:
        self.api, self.options, self.state, self.progress = api, options, state, progress
        self._keep_data = keep_data
        self.fetch = TaskFetcher(api, private=options.allow_private_urls, files=options.allow_files)
        self._own_estimator = options.own_estimator()
        self.revision = self.new_labels = self.other_changes = 0  # these count up for ever
        self._load(self._read_config(api.settings("id,label_config")["label_config"]))

    def _read_config(self, xml: str) -> Config:
        options = self.options
        config = read_config(
            xml, options.control, options.fields, options.embedding, self.state.get("control")
        )
        if options.pipeline and config.control.kind.name == "number" and config.control.conditions:
            raise InputError("A number that is asked only sometimes needs --model, or ours, not --pipeline.")
        return with_guesses(config, xml, options.guess, options.guess_confidence)

    def follow_config(self, xml: str) -> bool:
        """Starts afresh if the config now asks for something else, and says whether it did."""
        config = self._read_config(xml)
        if changed := config != self.config:
            self._load(config)
        return changed

    def _load(self, config: Config) -> None:
        options, featurizer = self.options, Featurizer(self.options.text_encoder, self.options.image_encoder)
        labeller = Labeller.over(
            Pool(
                featurizer,
                fields=config.fields,
                cache=self.state,
                fetch=self.fetch,
                raw=bool(options.pipeline),
            ),
            config.control.kind,
            state=self.state,
            model=self._own_estimator,
            precision=options.precision,
            tolerance=options.tolerance,
            epsilon=options.epsilon,
            random_state=options.seed,
            question=config.control.name,
        )
        mirror = Mirror(self.api, config, keep_data=self._keep_data)
        mirror.load(lambda done, total: self.progress("Reading tasks", done, total))
        if config.guess and mirror.tasks and not mirror.changes.guesses:
            raise InputError(f"No task has a guess in a field called {config.guess!r}.")
        before = self.state.get("settings_before") or self.api.settings("id,model_version")
        predictions = OwnPredictions(self.api, config.control, before.get("model_version"))
        _add_guesses(mirror, predictions)
        self.progress("Loading the encoder", 0, 0)
        self._pass_on(mirror, labeller)
        self.config, self.mirror, self.labeller, self.predictions = config, mirror, labeller, predictions

    def reconcile(self) -> None:
        self.mirror.reconcile()
        _add_guesses(self.mirror, self.predictions)

    def sync(self) -> None:
        """Gives the labeller what the mirror has read since the last time."""
        self._pass_on(self.mirror, self.labeller)

    def _pass_on(self, mirror: Mirror, labeller: Labeller) -> None:
        changes = mirror.changes
        if not (changes.rows or changes.removed or changes.answers or changes.guesses):
            return
        sample, labels = set(labeller.standing.sample), labeller.answers.labels
        for key, answer in changes.answers.items():
            label = answer and answer.label
            self.new_labels += label is not None and key not in labels and key not in sample
            self.other_changes += key in labels and labels[key] != label
        if changes.rows or changes.removed:
            self.other_changes += 1
            labeller.update(changes.rows, changes.removed)
        self.other_changes += bool(changes.guesses)
        labeller.advise(changes.guesses)
        aside = self.options.validate_on_ground_truth
        labeller.record(
            {
                key: one and replace(one, held_out=one.held_out and aside)
                for key, one in changes.answers.items()
            }
        )
        labeller.kind = mirror.config.control.kind_for(labels.values())
        mirror.forget_changes()  # only now, so that a failure above loses none
        self.revision += 1

    def refresh(self) -> None:
        self.reconcile()
        self.sync()

    def encode_all(self) -> None:
        self.labeller.pool.encode_all(lambda done, total: self.progress("Encoding tasks", done, total))

    def unlearnt_questions(self) -> str | None:
        names = ", ".join(self.config.control.siblings)
        return (
            f"Only {self.config.control.name} is learnt. A task whose label is accepted leaves the queue, "
            f"and still lacks: {names}."
            if names
            else None
        )

    def describe_gaps(self) -> list[str]:
        """All that is left out, merged or not understood, for a command's output."""
        status = self.labeller.status(self.api.link)
        lines = [*describe_gaps(status, "task"), status["finish"]["voided"], self.unlearnt_questions()]
        return list(filter(None, lines))


def _add_guesses(mirror: Mirror, predictions: OwnPredictions) -> None:
    """A project's own predictions are its guesses, unless a field is named for those."""
    if not mirror.config.guess:
        mirror.changes.guesses |= predictions.changed_guesses()
