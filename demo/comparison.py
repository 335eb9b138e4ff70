"""The project's model beside the same model trained on as many labels picked at random."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from influsub_al.errors import InputError
from influsub_al.label_studio.labels import Label
from influsub_al.label_studio.model import Model, Target
from influsub_al.label_studio.project import Project
from influsub_al.label_studio.status import score

DRAWS = 10


@dataclass(frozen=True)
class Comparison:
    labels: int
    numeric: bool
    ours: float
    random: list[float]

    def __str__(self) -> str:
        metric, style = ("Mean absolute error", ".4g") if self.numeric else ("Accuracy", ".1%")
        return (
            f"{metric} after {self.labels:,} labels, on the tasks that neither model was trained on:\n"
            f"  picked by influence  {self.ours:{style}}\n"
            f"  picked at random     {np.mean(self.random):{style}}  "
            f"(from {min(self.random):{style}} to {max(self.random):{style}} in {len(self.random)} draws)"
        )


def compare(project: Project, known: Mapping[int, Label]) -> Comparison:
    project.mirror.reconcile()
    project.encode_all()
    project.train()
    keys, size = sorted(known.keys() & project.pool.ready.keys()), len(project.trained_on)
    if not project.model or len(keys) <= 2 * size:
        raise InputError("A comparison needs two different labels, and over half of the known ones unused.")
    truth = [known[key] for key in keys]
    X, target = project.inputs(keys), Target(project.config.control, truth)

    def scores(model: Model) -> np.ndarray:
        guesses = model.target.guess(model.estimator, X)
        return np.array([score(label, true) for (label, _), true in zip(guesses, truth, strict=True)])

    our_scores, unused = scores(project.model), ~np.isin(keys, project.trained_on)
    ours, random, rng = [], [], np.random.default_rng(0)
    for _ in range(DRAWS):
        drawn = rng.choice(len(keys), size, replace=False)
        labels, fair = [truth[at] for at in drawn], unused.copy()
        fair[drawn] = False
        if len(set(labels)) > 1:
            theirs = scores(project.fit(target, [keys[at] for at in drawn], labels))
        else:
            theirs = np.array([score(labels[0], true) for true in truth])
        ours.append(our_scores[fair].mean())
        random.append(float(theirs[fair].mean()))
    return Comparison(size, project.config.control.numeric, float(np.mean(ours)), random)
