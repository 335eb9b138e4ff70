"""The benchmark files as the command line sees them, with text as TF-IDF so that nothing is downloaded."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from influsub_al.features import featurize
from influsub_al.tables import labelled_examples, read_table


def load(folder: Path, name: str) -> tuple[Any, Any]:
    """Features and labels; classes are numbered from 0."""
    if name == "mnist":
        data = np.load(folder / "mnist.npz")
        pixels = data["images"].reshape(len(data["labels"]), -1).astype(np.float32) / 255
        return PCA(100, random_state=0).fit_transform(pixels), data["labels"].astype(int)
    examples = labelled_examples(read_table(folder / f"{name}.csv.gz"), "label")
    y = np.unique(examples.labels, return_inverse=True)[1] if examples.target == "class" else examples.labels
    return featurize(examples.features, text_encoder="tfidf"), y
