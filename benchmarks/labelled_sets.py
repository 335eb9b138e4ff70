"""The benchmark files, with the features that the command line would give them."""

from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from benchmarks import held_out
from influsub_al.features import Featurizer
from influsub_al.tables import labelled_examples, read_table

TABLES = ["adult", "dna", "letter", "pendigits", "phoneme", "spambase"]
TEXTS = ["banking77", "sst2", "trec"]
IMAGES = ["mnist"]
NUMBERS = ["abalone", "california_housing", "concrete", "diamonds"]


def featurize(table: Any, text_encoder: str = "minilm") -> Any:
    return Featurizer(text_encoder).fit_transform(table)


_embedded = Memory(Path.home() / ".cache" / "influsub" / "benchmarks", verbose=0).cache(featurize)


def logistic_for(name: str) -> LogisticRegression:
    """Embeddings have unit length, so they need a weaker penalty than standardised columns."""
    return LogisticRegression(C=10 if name in TEXTS else 1, max_iter=200, tol=1e-3)


def load(folder: Path, name: str, text_encoder: str = "tfidf") -> tuple[Any, Any]:
    """Features and labels; classes are numbered from 0."""
    if name == "mnist":
        data = np.load(folder / "mnist.npz")
        pixels = data["images"].reshape(len(data["labels"]), -1).astype(np.float32) / 255
        return PCA(100, random_state=0).fit_transform(pixels), data["labels"].astype(int)
    if name in held_out.CLASSES | held_out.NUMBERS:
        table, y = held_out.load(name)
        return featurize(table), y
    examples = labelled_examples(read_table(folder / f"{name}.csv.gz"), "label")
    y = (
        examples.labels.astype(float)
        if name in NUMBERS
        else np.unique(examples.labels, return_inverse=True)[1]
    )
    return (_embedded if name in TEXTS else featurize)(examples.features, text_encoder=text_encoder), y
