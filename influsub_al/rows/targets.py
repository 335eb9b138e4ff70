"""Whether a column of labels holds classes or numbers."""

from typing import Literal, TypeAlias

import pandas as pd

Target: TypeAlias = Literal["class", "number"]

FEW_CLASSES = 20


def guess_target(labels: pd.Series) -> Target:
    if labels.dtype.kind not in "iuf":
        return "class"
    if (labels != labels.round()).any():
        return "number"
    counts = labels.value_counts()
    if len(counts) <= min(FEW_CLASSES, max(2, len(labels) / 2)):
        return "class"
    # Many class numbers count up from 0 or 1 and are all in use. A quantity has gaps or thin tails.
    counts_up = labels.min() in (0, 1) and labels.max() - labels.min() == len(counts) - 1
    return "class" if counts_up and counts.min() >= max(5, counts.max() / 10) else "number"
