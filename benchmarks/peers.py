"""Rival strategies in the form that `replay` calls. Margin and random come from the package's simulator."""

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from influsub_al.estimators.linear_input import is_fitted
from influsub_al.query.selection import choose_batch
from influsub_al.simulation.strategies import margin, random

BAIT_WIDTH = 128


def influence_with(**options):
    def strategy(model, X_train, y_train, pool, size, rng):
        return choose_batch(model, X_train, y_train, pool, size, random_state=rng, **options).positions

    return strategy


def needs_model(strategy):
    return lambda model, *rest: (strategy if is_fitted(model) else random)(model, *rest)


@needs_model
def badge(model, X_train, y_train, pool, size, rng):
    """Ash et al. 2020: k-means++ seeding on last-layer gradients, whose products factorise."""
    errors = model.predict_proba(pool)
    errors[np.arange(len(errors)), errors.argmax(axis=1)] -= 1
    norms = row_norms(errors, squared=True) * row_norms(pool, squared=True)
    picks, distances = [int(norms.argmax())], np.full(len(norms), np.inf)
    while len(picks) < size:
        last = picks[-1]
        dots = (errors @ errors[last]) * safe_sparse_dot(pool, pool[[last]].T, dense_output=True).ravel()
        distances = np.minimum(distances, np.maximum(norms + norms[last] - 2 * dots, 1e-30))
        distances[picks] = 0
        picks.append(int(rng.choice(len(norms), p=distances / distances.sum())))
    return picks


@needs_model
def margin_kmeans(model, X_train, y_train, pool, size, rng):
    """Zhdanov 2019: cluster ten batches of low-margin rows, and take the row nearest each centre."""
    shortlist = margin(model, X_train, y_train, pool, 10 * size, rng)
    centres = KMeans(size, random_state=int(rng.integers(2**31))).fit(pool[shortlist]).cluster_centers_
    nearest = shortlist[pairwise_distances_argmin(centres, pool[shortlist])]
    return list(dict.fromkeys([*nearest, *shortlist]))[:size]


@needs_model
def bait(model, X_train, y_train, pool, size, rng):
    """Ash et al. 2021: twice the batch forward, then back, on the Fisher information of the top class.

    That is exact for two classes and the usual fast approximation for more. Wide features are reduced first.
    """
    weights = []
    for rows in (X_train, pool):
        top = model.predict_proba(rows).max(axis=1)
        weights.append(np.sqrt(top * (1 - top))[:, None])
    if sp.issparse(pool) or pool.shape[1] > BAIT_WIDTH:
        reducer = TruncatedSVD(BAIT_WIDTH, n_iter=2, random_state=0).fit(pool[:2000])
        X_train, pool = reducer.transform(X_train), reducer.transform(pool)
    known, rows = (np.c_[X, np.ones(len(X))] * w for X, w in zip((X_train, pool), weights, strict=True))
    fisher = rows.T @ rows / len(rows)
    inverse = np.linalg.inv(known.T @ known + np.eye(len(fisher)) / model.C)
    moved = rows @ inverse
    leverage, reach = np.einsum("ij,ij->i", moved, rows), np.einsum("ij,ij->i", moved @ fisher, moved)
    picks = []
    for sign in [1] * (2 * size) + [-1] * size:
        gains = sign * reach / (1 + sign * leverage)
        if sign > 0:
            gains[picks] = -np.inf
            picks.append(best := int(gains.argmax()))
        else:
            best = picks.pop(int(gains[picks].argmax()))
        step, scale = inverse @ rows[best], sign / (1 + sign * leverage[best])
        along = rows @ step
        reach += (
            scale * along * (scale * along * (step @ fisher @ step) - 2 * rows @ (inverse @ (fisher @ step)))
        )
        leverage -= scale * along**2
        inverse -= scale * np.outer(step, step)
    return picks


PEERS = {"random": random, "margin": margin, "badge": badge, "margin+kmeans": margin_kmeans, "bait": bait}
