"""A `Labeller` that is answered from known labels, so that a simulation sees what a project will."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from influsub_al.estimators.unwrap import Estimator, seeded_copy
from influsub_al.features.pool import Pool
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.guesses import Given
from influsub_al.labelling.kinds import Kind
from influsub_al.labelling.labeller import Labeller
from influsub_al.rows.checks import Labels
from influsub_al.rows.containers import Positions
from influsub_al.simulation.curves import Scorer, Strategy

BATCH_GROWTH = 0.15  # of the labels so far: a run to the finish then takes dozens of fits, not hundreds


@dataclass(frozen=True)
class Finish:
    """One run until every row is labelled or accepted."""

    labels: int  # given by people
    accepted: int
    wrong: int  # of the accepted


@dataclass(frozen=True)
class Rehearsal:
    pool: Pool  # encoded and assembled; its keys are positions in `y`
    kind: Kind
    y: Labels
    model: Estimator = None
    guesses: Mapping[int, Given | None] = field(default_factory=dict)

    def curve(
        self,
        strategy: Strategy | None,
        seed: int,
        askable: Positions,
        test: Positions,
        *,
        batch_size: int,
        rounds: int,
        metric: Scorer,
    ) -> list[float]:
        """The test score after each batch. With no `strategy`, the labeller makes its own picks."""
        labeller, rng = self.labeller(seed, precision=None), np.random.default_rng(seed)
        labeller.record(dict.fromkeys(np.setdiff1d(self.pool.keys, askable).tolist(), Answer(None)))
        batch, scores = askable[:batch_size], list[float]()
        while True:
            self.answer(labeller, batch)
            labeller.train()
            predicted = np.repeat(self.y[batch[:1]], len(test))  # while all labels are the same
            if model := labeller.learner.model:
                predicted = model.estimator.predict(model.inputs(self.pool, test.tolist()))
            scores.append(float(metric(self.y[test], predicted)))
            if len(scores) == rounds:
                return scores
            if strategy is None:
                batch = np.array([pick.key for pick in labeller.choose(batch_size)])
            else:
                known = np.fromiter(labeller.answers.labels, np.intp)
                rest = askable[~np.isin(askable, known)]
                estimator = model.estimator if model else self.pool.default_model("choice")
                X, others = (
                    model.matrix(self.pool, keys.tolist()) if model else self.pool.inputs(keys)
                    for keys in (known, rest)
                )
                batch = rest[np.asarray(strategy(estimator, X, self.y[known], others, batch_size, rng))]

    def finish(self, seed: int, batch_size: int, **terms: Any) -> Finish:
        labeller = self.labeller(seed, **terms)
        while not labeller.finished:
            self.answer(
                labeller, labeller.next(max(batch_size, int(BATCH_GROWTH * len(labeller.answers.all))))
            )
        accepted, goal = labeller.standing.accepted(), labeller.goal
        assert goal is not None
        errors = (self.kind.error(label, self.kind.read(self.y[key])) for key, (label, _) in accepted.items())
        return Finish(len(labeller.answers.all), len(accepted), sum(map(goal.is_wrong, errors)))

    def labeller(self, seed: int, **terms: Any) -> Labeller:
        model = None if self.model is None else seeded_copy(self.model, seed)
        labeller = Labeller.over(self.pool, self.kind, model=model, random_state=seed, **terms)
        labeller.advise({key: self.guesses[key] for key in self.pool.keys.tolist() if self.guesses})
        return labeller

    def answer(self, labeller: Labeller, keys: Sequence[int] | Positions) -> None:
        labeller.record({int(key): Answer(self.kind.read(self.y[key])) for key in keys})
