"""`Labeller`: ask, learn, and finish a set of rows with the fewest human labels."""

import secrets
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.features import Featurizer
from influsub_al.features.fields import Row
from influsub_al.features.pool import Pool
from influsub_al.labelling import notebook, results, status
from influsub_al.labelling.answers import Answer, Answers
from influsub_al.labelling.finishing.finisher import Finisher
from influsub_al.labelling.finishing.ledger import Checks
from influsub_al.labelling.finishing.standing import Standing
from influsub_al.labelling.finishing.terms import Terms, goal_of
from influsub_al.labelling.guesses import Given, given_for
from influsub_al.labelling.history import History
from influsub_al.labelling.kinds import Kind
from influsub_al.labelling.learner import Learner, Pick, check_estimator
from influsub_al.labelling.review import Review
from influsub_al.labelling.state import State
from influsub_al.labelling.taught import Taught
from influsub_al.rows.checks import Seed, check_count, check_epsilon, check_random_state
from influsub_al.rows.containers import Rows


class Labeller:
    """Gets a set of rows labelled: by you where that is needed, and by a checked model elsewhere.

        while not labeller.finished:
            positions = labeller.next()
            labeller.teach(positions, ask_a_person(positions))

    Args:
        rows: Texts, a DataFrame, `Path`s of images, or ready features (an array, sparse matrix or memmap).
        classes: Their names, or `{name: description}`. Left out, they come from the labels and the guesses.
        kind: "choice" (one class a row), "choices" (a list of them) or "number".
        guesses: Another model's label for each row, or None where it has none.
        confidence: How sure that model was of each, on any scale.
        model: Your own scikit-learn estimator, for our features.
        precision: The share of accepted labels that must be right. None only trains a model.
        tolerance: How far off a number may be and still be right. Without it, numbers only train a model.
        epsilon: The share of random picks while the model learns. They measure its accuracy.
        state: A folder in which the work survives a crash or a restart.
        featurizer: A `Featurizer`, to name other encoders.
        random_state: A seed, for the same picks each time.
    """

    def __init__(
        self,
        rows: Rows,
        classes: Iterable[Any] | None = None,
        *,
        kind: str | None = None,
        guesses: Iterable[Any] | None = None,
        confidence: Iterable[float | None] | None = None,
        model: Any = None,
        precision: float | None = 0.95,
        tolerance: float | None = None,
        epsilon: float = 0.1,
        state: str | PathLike[str] | None = None,
        featurizer: Featurizer | None = None,
        random_state: Seed = None,
    ) -> None:
        stored = State(None if state is None else Path(state))
        cache = stored if stored.file else None
        pool = Pool.of(rows, featurizer or Featurizer(), cache=cache, may_be_blank=guesses is not None)
        given = given_for(pool.keys.tolist(), guesses, confidence)
        self._taught = Taught(
            stored, pool, classes, kind, model, [one.value for one in given.values() if one]
        )
        self._start(pool, self._taught.kind, stored, model, precision, tolerance, epsilon, random_state, "")
        self.record(self._taught.answers())
        self.advise(given)

    @classmethod
    def over(
        cls,
        pool: Pool,
        kind: Kind,
        *,
        state: State | None = None,
        model: Any = None,
        precision: float | None = 0.95,
        tolerance: float | None = None,
        epsilon: float = 0.1,
        random_state: Seed = None,
        question: str = "",
    ) -> Self:
        """For a source that owns its rows and labels, and passes them on with `update` and `record`."""
        labeller = cls.__new__(cls)
        labeller._start(
            pool, kind, state or State(), model, precision, tolerance, epsilon, random_state, question
        )
        return labeller

    def _start(
        self,
        pool: Pool,
        kind: Kind,
        state: State,
        model: Any,
        precision: float | None,
        tolerance: float | None,
        epsilon: float,
        random_state: Seed,
        question: str,
    ) -> None:
        check_estimator(model, kind)
        goal_of(kind, precision, tolerance)
        self.pool, self.kind, self.state, self._asked = pool, kind, state, (precision, tolerance)
        self.answers, self.history = Answers(), History(state, question)
        self.learner = Learner(pool, self.answers, model, check_epsilon(epsilon))
        self.finisher = Finisher(
            self.learner, self.history, Checks(state, pool, self.answers, question, kind)
        )
        self.reviewer = Review(state)
        self.picks: list[Pick] = []
        self._standing: Standing | None = None
        self._changes, self._trained_after, self._picked_after = 0, -1, -1
        if state.get("seed") is None:
            state.put("seed", secrets.randbits(63))
        seeded = random_state is not None
        self._seed = int(check_random_state(random_state).integers(2**63)) if seeded else state.get("seed")

    # What a person calls.

    def next(self, size: int = 20) -> NDArray[np.int64]:
        """The positions of the rows to label next, best first. Empty once the set is finished."""
        size, started = check_count("size", size), time.monotonic()
        if self.finished:
            return np.zeros(0, dtype=np.int64)
        if self._picked_after != self._changes or size > len(self.picks):  # else it is asked again
            self._bring_up_to_date()
            self.choose(size)
            self.log_round("asked", time.monotonic() - started)
        return np.array([pick.key for pick in self.picks[:size]], dtype=np.int64)

    def teach(self, positions: Any, labels: Any) -> None:
        """Labels for any rows, asked for or not. Teach a row again to correct it."""
        answers = self._taught.add(positions, labels)
        self.kind = self._taught.kind
        self.record(answers)

    def predict(self, rows: Rows) -> list[Any]:
        """The model's labels for other rows, given in the same form as the first."""
        self._bring_up_to_date()
        if not (model := self.learner.own):
            raise InputError("There is no model yet: label until at least two answers differ.")
        return [model.kind.plain(label) for label, _ in model.guess(model.features.transform(rows))]

    def results(self) -> pd.DataFrame:
        """Each row's `label`, the model's `confidence`, and the `source`: human, accepted, guess or none."""
        self._bring_up_to_date()
        return results.best_labels(self)

    def status(self, link: Callable[[int], str] | None = None) -> dict[str, Any]:
        """The facts of the status page."""
        return status.snapshot(self, link)

    def audit(
        self, precision: float | None = None, size: int | None = None, tolerance: float | None = None
    ) -> None:
        """Checks today's model now: the next rows to label are a random sample of `size`."""
        usual = self.goal or Terms()
        terms = Terms(precision or usual.precision, size, usual.tolerance if tolerance is None else tolerance)
        self._bring_up_to_date()
        keys = self.answers.unanswered(self.pool.ready.tolist())
        unfinished = self.standing.audit if self.standing.sample else None
        self.finisher.start_audit(self.kind, terms, keys, self._rng())
        if unfinished:  # a finished one stays, and stands until this one does
            self.finisher.checks.drop(unfinished.check)
        self._standing, self.picks = None, []

    def cancel_audit(self) -> None:
        """Drops the latest audit. Whatever stood before it stands again."""
        checks = self.finisher.checks
        if audits := [check for check in checks.all if check.is_audit]:
            checks.drop(audits[-1])
        self._standing, self.picks = None, []

    def review(self) -> list[tuple[int, Any, Any]]:
        """The labels that the others speak against: each row's position, its label, and the model's."""
        self._bring_up_to_date()
        self.reviewer.prepare(self.learner)()
        plain = self.kind.plain
        return [
            (key, plain(label), plain(other))
            for key, label, other in self.reviewer.open_suspects(self.answers)
        ]

    @property
    def finished(self) -> bool:
        """Every row has been answered by a person, or has an accepted label."""
        return bool(len(self.pool.keys)) and not len(self.standing.open)

    def _repr_html_(self) -> str:
        return notebook.as_html(self.status())

    def __repr__(self) -> str:
        return f"<Labeller: {self.status()['finish']['text']}>"

    def _bring_up_to_date(self) -> None:
        if self.pool.unencoded:
            with notebook.progress_bar("Encoding") as progress:
                self.pool.encode_all(progress)
            self._changes += 1
        if self._trained_after != self._changes:
            try:
                self.train()
            except ValueError as error:
                if self.learner.estimator is None:
                    raise
                # It may only need more labels, and those come from going on.
                warnings.warn(f"Your model could not be fitted, so there is none yet: {error}", stacklevel=3)

    # What a source calls.

    def update(self, rows: Mapping[int, Row], removed: Iterable[int] = ()) -> None:
        """New, edited and deleted rows."""
        gone = list(removed)
        self.pool.update(rows, gone)
        self.finisher.checks.rows_changed()
        self.record(dict.fromkeys(gone))
        self.advise(dict.fromkeys(gone))

    def advise(self, guesses: Mapping[int, Given | None]) -> None:
        """What another model has said of these rows; None takes a guess back. It is not stored."""
        self.learner.priors.update(guesses)
        self._changes += 1

    def record(self, answers: Mapping[int, Answer | None]) -> None:
        """What people have said of these rows; None takes an answer back. It is not stored."""
        self.answers.update(answers)
        self._standing = None
        self._changes += 1

    def reread_checks(self) -> None:
        """After another process has worked on the same state."""
        self.finisher.checks.read()
        self._standing = None

    def train(self) -> None:
        self.learner.train(self.kind)
        self._trained_after = self._changes

    def choose(self, size: int) -> list[Pick]:
        """The next rows in order, by the model of the last `train`."""
        standing, rng = self.standing, self._rng()
        sample = standing.sample
        rest = standing.open[~np.isin(standing.open, sample)]
        is_ready = np.isin(rest, self.pool.ready)
        keys, room = rest[is_ready].tolist(), max(size - len(sample), 0)
        goal = None if sample else self.goal
        picks = [Pick(key, "audit") for key in sample]
        picks += self.finisher.choose(self.kind, goal, standing.verdicts, keys, room, rng)
        if len(picks) < size and not self.pool.backlog:  # people can label what we could not read
            picks += [Pick(key, "leftover") for key in rest[~is_ready][: size - len(picks)].tolist()]
        self.history.log_picks(picks, len(self.learner.trained_on))
        self._standing, self.picks, self._picked_after = None, picks, self._changes
        return picks

    def log_round(self, reason: str, seconds: float) -> dict[str, Any]:
        return self.history.log_round(
            reason=reason,
            seconds=round(seconds, 3),
            trained_on=len(self.learner.trained_on),
            validated_on=sum(answer.held_out for answer in self.answers.all.values()),
            queued=len(self.picks),
            random=sum(pick.reason == "random" for pick in self.picks),
            changed=self.learner.share_changed(),
            **self.finisher.facts,
        )

    @property
    def goal(self) -> Terms | None:
        return goal_of(self.kind, *self._asked)

    @property
    def standing(self) -> Standing:
        if self._standing is None:
            self._standing = Standing(self.finisher.checks, self.kind, self.goal)
        return self._standing

    def _rng(self) -> np.random.Generator:
        """The same after a restart, and new with each answer and each check."""
        return np.random.default_rng([self._seed, len(self.answers.all), self.finisher.checks.random_steps])
