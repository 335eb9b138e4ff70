"""What the model goes by besides the labels, and how well each part does, as JSON and in words."""

from typing import TYPE_CHECKING, Any

import numpy as np

from influsub_al.features import devices
from influsub_al.features.blocks import Vectors
from influsub_al.features.layout import views_of
from influsub_al.features.text_encoder import MODELS
from influsub_al.labelling.advised import AdvisedModel
from influsub_al.labelling.kinds import Number
from influsub_al.labelling.learner import Learner

if TYPE_CHECKING:
    from influsub_al.labelling.labeller import Labeller

UNKNOWN_SHOWN = 5
WITHOUT_TORCH = (
    "One text encoder is in use. A second one, which also sees tone and the form of a sentence, can save "
    f'many labels. To add it, run: pip install ".[{devices.EXTRA}]"'
)


def priors(labeller: "Labeller") -> list[dict[str, Any]]:
    """Random picks are the fair test. The other labels are hard rows, on which every prior looks worse."""
    learner, found = labeller.learner, []
    outcomes = labeller.history.outcomes(labeller.answers, labeller.kind)
    random = {one.key for one in outcomes if one.reason == "random"}

    def record(errors: dict[int, float]) -> dict[str, Any]:
        fair = [error for key, error in errors.items() if key in random]
        return {"labelled": _summary(list(errors.values())), "random": _summary(fair)}

    if "names" in learner.trust:
        found.append({"source": "names", "trust": learner.trust["names"]} | record(_name_errors(learner)))
    if guesses := learner.priors.guesses:
        labels, model = labeller.answers.labels, learner.model
        errors = {
            key: guesses.kind.error(said, labels[key])
            for key, said in zip(labels, guesses.labels_of(list(labels)), strict=True)
            if said is not None
        }
        facts = {
            "source": "guesses",
            "trust": model.estimator.trust if isinstance(model, AdvisedModel) else 0.0,
            "rows": len(guesses.table),
            "respelled": guesses.respelled,
            "unknown": guesses.unknown.total(),
            "unknown_examples": [word for word, _ in guesses.unknown.most_common(UNKNOWN_SHOWN)],
            "numeric": isinstance(guesses.kind, Number),
        }
        found.append(facts | record(errors))
    return found


def _summary(errors: list[float]) -> dict[str, Any]:
    finite = [error for error in errors if np.isfinite(error)]
    return {
        "count": len(errors),
        "right": errors.count(0),
        "error": float(np.mean(finite)) if finite else None,
    }


def _name_errors(learner: Learner) -> dict[int, float]:
    own, pool, labels = learner.own, learner.pool, learner.answers.labels
    keys = [key for key in learner.trained_on if key in labels]
    if not own or not keys or own.features is not pool.fitted or not pool.has_features(keys):
        return {}
    names = next(one for one in own.estimator.prior.sources if one.source == "names")
    best = names.chances(pool.geometry, pool.features(keys), len(own.kind.classes)).argmax(axis=1)
    return {
        key: float(own.kind.classes[at] not in own.kind.names(labels[key]))
        for key, at in zip(keys, best, strict=True)
    }


def encoders(learner: Learner) -> dict[str, Any]:
    """Each view with its share of the model's attention, which is None until it is weighed."""
    pool, own, shares = learner.pool, learner.own, {}
    assembly = own.features.assembly if own else None
    if assembly and (weighed := getattr(own and own.estimator, "shares_", None)) is not None:
        grouped = zip(assembly.blocks, assembly.groups, strict=True)
        shares = {one.column: float(weighed[group]) for one, group in grouped if isinstance(one, Vectors)}
    views = views_of(list(pool.columns.values()))
    lacks_torch = any(one.encoder and one.encoder.name == MODELS["minilm"] for one in views)
    return {
        "views": [
            {
                "column": view.name,
                "encoder": view.encoder.name,
                "in_use": pool.has_joined or not view.view,
                "share": shares.get(view.key),
            }
            for view in views
            if view.encoder
        ],
        "late": len(pool.late),
        "failure": pool.late_failure,
        "hint": WITHOUT_TORCH if lacks_torch and not devices.has_torch() else None,
    }


def describe_priors(status: dict[str, Any]) -> list[str]:
    lines = []
    for prior in status["priors"]:
        trust = (
            "trusted" if prior["trust"] > 0.8 else "partly trusted" if prior["trust"] > 0.2 else "not trusted"
        )
        tests = [
            f"off by {test['error']:.3g} on {test['count']:,} {title}"
            if prior.get("numeric")
            else f"right on {test['right']:,} of {test['count']:,} {title}"
            for title, test in (("random picks", prior["random"]), ("labels in all", prior["labelled"]))
            if test["error"] is not None
        ]
        title = "The class names" if prior["source"] == "names" else f"The {prior['rows']:,} guesses"
        lines.append(f"{title} are {trust}: {', and '.join(tests) or 'no label has tested them yet'}.")
    return lines


def describe_unused(status: dict[str, Any]) -> list[str]:
    lines = []
    for prior in status["priors"]:
        if prior.get("respelled"):
            lines.append(f"{prior['respelled']:,} guess(es) spell a class in another way, and count as it.")
        if prior.get("unknown"):
            fate = (
                "are no numbers, and are left out"
                if prior["numeric"]
                else "name no class, so the labels must show what they mean"
            )
            examples = ", ".join(map(repr, prior["unknown_examples"]))
            lines.append(f"{prior['unknown']:,} guess(es) {fate} (such as {examples}).")
    if failure := status["encoders"]["failure"]:
        lines.append(f"Only the first encoder is in use. {failure}")
    return lines
