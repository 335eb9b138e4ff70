"""The query strategy for modAL. Importing it repairs modAL where that is broken: see `modal_repair`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from influsub_al.errors import InputError
from influsub_al.estimators.committee import as_one_estimator
from influsub_al.estimators.objectives import Objective
from influsub_al.estimators.outputs import is_trained
from influsub_al.estimators.unwrap import Estimator
from influsub_al.query.arguments import Query
from influsub_al.query.modal_repair import repair_modal
from influsub_al.query.selection import batch_for
from influsub_al.rows.checks import Seed, check_labels
from influsub_al.rows.containers import Positions, Rows, stack_rows, take_rows
from influsub_al.rows.copies import fingerprints, first_copies

repair_modal()


def influence_query(
    learner: Any,
    X: Rows,
    n_instances: int = 1,
    *,
    X_val: Rows = None,
    y_val: Any = None,
    epsilon: float = 0.1,
    objective: Objective = None,
    kernel: str = "blend",
    random_state: Seed = None,
) -> tuple[Positions, NDArray[np.float64]]:
    """Pick the rows of the pool `X` whose labels should most lower validation loss.

    The rule is that of Raj, Musco, Mackey and Fusi, "Model-specific Data Subsampling with Influence
    Functions" (arXiv 2010.10218), taken to second order so that it needs no labels for the pool.

    Args:
        learner: A modAL learner or committee around any scikit-learn estimator, trained or not.
        X: The pool: an array, sparse matrix, DataFrame, list, or Dask array or DataFrame.
        n_instances: The batch size. The rows are chosen jointly.
        X_val: Rows of the population that the model should serve. By default that is the pool.
        y_val: Their labels, if known.
        epsilon: The chance that each pick is a random row.
        objective: "loss", "balanced", or a function of (outputs, labels) that gives the gradient of
            your own measure in the outputs. By default the loss, with the estimator's class weights.
        kernel: "blend" takes influence in a smooth stand-in for the model, which suits any estimator.
            "model" uses a linear model's own Hessian.
        random_state: A seed or numpy generator. One seed serves a whole loop: the draws differ by round.

    Returns:
        Positions in `X` in pick order, and each pick's expected drop in mean validation loss, which is
        NaN for the random picks.
    """
    query = Query.checked(
        *_model_and_data(learner),
        X,
        n_instances,
        X_val=X_val,
        y_val=y_val,
        objective=objective,
        kernel=kernel,
    )
    # No estimate rests on these random picks, so no label is spent on a second copy of a row.
    batch = batch_for(query, epsilon, random_state, repeats=False)
    return batch.positions, batch.drops


def _model_and_data(learner: Any) -> tuple[Estimator, Rows, Any]:
    if hasattr(learner, "learner_list"):
        return _committee(learner.learner_list)
    if not hasattr(learner, "X_training"):
        raise InputError(f"learner must be a modAL learner or committee, not {type(learner).__name__}")
    return learner.estimator, learner.X_training, learner.y_training


def _committee(members: list[Any]) -> tuple[Estimator, Rows, Any]:
    labels = [
        None if m.X_training is None else check_labels("y_training", m.y_training, "X_training", m.X_training)
        for m in members
    ]
    trained = [m.estimator for m, y in zip(members, labels, strict=True) if is_trained(m.estimator, y)]
    estimator = as_one_estimator(trained) if trained else members[0].estimator
    taught = [member.X_training for member in members if member.X_training is not None]
    if not taught:
        return estimator, None, None
    X, y = stack_rows(taught), np.concatenate([y for y in labels if y is not None])
    distinct = np.flatnonzero(first_copies(fingerprints(X)))  # every member is taught the same new rows
    return estimator, take_rows(X, distinct), y[distinct]
