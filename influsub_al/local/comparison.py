"""The project's model beside the same model trained on as many labels picked at random."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from influsub_al.labelling.kinds import Label, Number
from influsub_al.labelling.labeller import Labeller
from influsub_al.labelling.model import Model

DRAWS = 10


def compare(labeller: Labeller, known: Mapping[int, Label]) -> str:
    pool, learner, kind = labeller.pool, labeller.learner, labeller.kind
    pool.encode_all()
    labeller.train()
    keys, size = np.intersect1d(list(known), pool.ready), len(learner.trained_on)
    if not learner.model or len(keys) <= 2 * size:
        return "A comparison needs two different labels, and over half of the known ones unused."
    truth = [known[key] for key in keys.tolist()]

    def errors(model: Model | None, constant: Label) -> NDArray[np.float64]:
        guesses = model.guess(model.inputs(pool, keys.tolist())) if model else [(constant, None)] * len(truth)
        said = [label for label, _ in guesses]
        return np.array(list(map(kind.error, said, truth)))

    our_errors, unused = errors(learner.model, ()), ~np.isin(keys, learner.trained_on)
    ours, random, rng = [], [], np.random.default_rng(0)
    for _ in range(DRAWS):
        drawn = rng.choice(len(keys), size, replace=False)
        labels, fair = [truth[at] for at in drawn], unused.copy()
        fair[drawn] = False
        model = learner.fit(kind, keys[drawn].tolist(), labels)
        ours.append(our_errors[fair].mean())
        random.append(errors(model, labels[0])[fair].mean())

    metric, style, scores = "Mean absolute error", ".4g", np.array([ours, random])
    if not isinstance(kind, Number):
        metric, style, scores = "Accuracy", ".1%", 1 - scores
    return (
        f"{metric} after {size:,} labels, on the tasks that neither model was trained on:\n"
        f"  picked by influence  {scores[0].mean():{style}}\n"
        f"  picked at random     {scores[1].mean():{style}}  "
        f"(from {scores[1].min():{style}} to {scores[1].max():{style}} in {DRAWS} draws)"
    )
