"""What the live model holds against the labels of some open rows: its own, or a check's frozen ones."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from influsub_al.labelling.finishing.calibration import Calibration, scaled
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.finishing.verdict import count_classes
from influsub_al.labelling.kinds import Label
from influsub_al.labelling.learner import Learner, Pick
from influsub_al.labelling.model import Model

MISSED_SHARE, FEWEST_MISSED = 0.25, 0.002  # a class is endangered above both: of itself, and of all rows


@dataclass
class Survey:
    learner: Learner
    model: Model
    calibration: Calibration
    terms: Terms
    keys: list[int]  # sorted
    frozen: Sequence[Label] | None = None

    def __post_init__(self) -> None:
        self.doubts = self.learner.assess(self.model, self.keys, self.frozen, self.terms.tolerance)
        self.margins = scaled(self.doubts.margins)
        self.chances = self.calibration(self.margins)  # that each label is wrong

    @property
    def all_labels(self) -> Counter[Label]:
        """People's and these."""
        return Counter([*self.learner.answers.labels.values(), *self.doubts.labels])

    def endangered(self) -> list[Any]:
        """The classes of which the model itself expects to miss a large part."""
        missed = self.doubts.missed * self.chances.sum() / max(self.doubts.missed.sum(), 1e-9)
        labels = self.all_labels
        kept, fewest = count_classes(self.model.kind, labels), FEWEST_MISSED * labels.total()
        return [
            name
            for name, count in zip(self.model.kind.classes, missed, strict=True)
            if count > max(MISSED_SHARE * kept[name], fewest)
        ]

    def corrections(self, count: int, endangered: Collection[Any], excluded: Collection[int]) -> list[Pick]:
        """The likeliest errors; first those that may belong to an endangered class."""
        wanted = [at for at, name in enumerate(self.model.kind.classes) if name in endangered]
        order = np.lexsort([self.margins, ~np.isin(self.doubts.rivals, wanted)])
        keys = [self.keys[at] for at in order[: count + len(excluded)] if self.keys[at] not in excluded]
        return [Pick(key, "correction", guess) for key, guess in self.learner.guess(keys[:count]).items()]

    def noted(self, picks: list[Pick]) -> list[Pick]:
        """With their labels and margins, so that each answer can calibrate the later ones."""
        found = np.minimum(np.searchsorted(self.keys, [pick.key for pick in picks]), len(self.keys) - 1)
        return [
            replace(pick, doubted=(self.doubts.labels[at], float(self.margins[at])))
            if self.keys[at] == pick.key
            else pick
            for pick, at in zip(picks, found.tolist(), strict=True)
        ]
