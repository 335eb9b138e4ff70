"""Every row with its best label."""

from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from influsub_al.labelling.labeller import Labeller


def best_labels(labeller: "Labeller") -> pd.DataFrame:
    """Indexed by key. What a person said always wins, even where we could not read it."""
    kind, answers = labeller.kind, labeller.answers.all
    best: dict[int, tuple[Any, float | None, str]] = {
        key: (kind.plain(label), confidence, "accepted")
        for key, (label, confidence) in labeller.standing.accepted().items()
    }
    for key, answer in answers.items():
        if answer.label is not None or answer.as_given is not None:
            best[key] = (
                answer.as_given if answer.label is None else kind.plain(answer.label),
                None,
                answer.source,
            )
    guesses = labeller.learner.suggest([key for key in labeller.pool.ready.tolist() if key not in best])
    best |= {key: (kind.plain(label), confidence, "guess") for key, (label, confidence) in guesses.items()}
    keys = labeller.pool.keys
    labels, confidences, sources = (
        zip(*(best.get(key, (None, None, "none")) for key in keys.tolist()), strict=True)
        if len(keys)
        else ((), (), ())
    )
    return pd.DataFrame(
        {
            "label": pd.Series(labels, keys, dtype=object),
            "confidence": pd.Series(confidences, keys, dtype=float),
            "source": pd.Series(sources, keys, dtype=object),
        }
    )


def as_records(results: pd.DataFrame) -> dict[int, dict[str, Any]]:
    """For a file's writer, with None for a gap."""
    records: dict[int, dict[str, Any]] = results.astype(object).where(results.notna(), None).to_dict("index")
    return records


def describe_sources(results: pd.DataFrame) -> str:
    counts = results["source"].value_counts()
    return (
        f"{counts.get('human', 0):,} labelled by people, {counts.get('accepted', 0):,} accepted, "
        f"{counts.get('guess', 0):,} guessed, {counts.get('none', 0):,} with no label"
    )
