import numpy as np

NAMES = np.array(["ant", "bee", "cow"])


def blobs(rows=1200, spread=0.28, shares=(0.4, 0.35, 0.25), seed=0):
    """Points around three corners, with their classes."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(len(shares), rows, p=shares)
    return np.eye(3)[classes] + spread * rng.normal(size=(rows, 3)), NAMES[classes]


def label_until(labeller, y, is_done=None, size=20):
    while not (labeller.finished or (is_done and is_done())):
        positions = labeller.next(size)
        assert len(positions)
        labeller.teach(positions, [y[at] for at in positions])
    return labeller


def is_checking(labeller):
    return lambda: labeller.status()["finish"]["phase"] == "checking"


def precision(labeller, y):
    results = labeller.results()
    accepted = results[results.source == "accepted"]
    return np.mean([label == y[at] for at, label in accepted.label.items()])
