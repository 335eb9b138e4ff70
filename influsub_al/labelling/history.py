"""The log of rounds, and of what the model said of each pick before its label came."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from influsub_al.labelling.answers import Answers
from influsub_al.labelling.kinds import Kind, Number, from_json
from influsub_al.labelling.learner import Pick
from influsub_al.labelling.state import State


class Outcome(NamedTuple):
    """How a label that the model gave ahead of time fared."""

    key: int
    labels: int  # that the model had then
    reason: str
    margin: float | None
    error: float


class History:
    def __init__(self, state: State, question: str) -> None:
        self._state, self._question = state, question
        self.rounds: list[dict[str, Any]] = list(state.read("rounds").values())
        self._picks = {key: pick for key, pick in state.read("picks").items() if pick["question"] == question}

    @property
    def number(self) -> int:
        return int(self.rounds[-1]["number"]) if self.rounds else 0

    def log_picks(self, picks: Sequence[Pick], labels: int) -> None:
        """A row's last pick counts. A random one that nobody reached is no test once it is picked again."""
        shared = {"round": self.number + 1, "labels": labels, "question": self._question}
        records = {}
        for rank, pick in enumerate(picks):
            if said := pick.doubted or (pick.guess and (pick.guess[0], None)):
                label = list(said[0]) if isinstance(said[0], tuple) else said[0]
                records[pick.key] = shared | {
                    "rank": rank,
                    "reason": pick.reason,
                    "said": label,
                    "margin": said[1],
                }
        self._state.write("picks", records)
        self._picks |= records

    def log_round(self, **facts: Any) -> dict[str, Any]:
        record = {"number": self.number + 1, "time": time.time()} | facts
        self._state.write("rounds", {self.number + 1: record})
        self.rounds.append(record)
        return record

    def outcomes(self, answers: Answers, kind: Kind) -> list[Outcome]:
        """For the picks that have been answered, oldest first."""
        answered = sorted(
            (pick["round"], pick["rank"], key)
            for key in answers.labels
            if (pick := self._picks.get(key))
            # The question may have changed from classes to a number, or back.
            and (pick["said"] == [] or isinstance(pick["said"], list) != isinstance(kind, Number))
        )
        return [self._outcome(key, kind, answers) for _, _, key in answered]

    def _outcome(self, key: int, kind: Kind, answers: Answers) -> Outcome:
        pick = self._picks[key]
        error = kind.error(from_json(pick["said"]), answers.labels[key])
        return Outcome(key, pick["labels"], pick["reason"], pick.get("margin"), error)
