"""The tag whose answers we learn: labels out of Label Studio's result format, and into it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from influsub_al.label_studio.api import Json
from influsub_al.labelling.answers import Answer
from influsub_al.labelling.kinds import NOTHING, Choice, Choices, Kind, Label, Number

# Each follows a count of tasks.
SKIPPED = Answer(None, "were skipped")
EMPTY = Answer(None, "were submitted with no answer to this question")
COPIED = "hold only a copy of a prediction, which no person has confirmed: they are exported as guesses"
UNREADABLE = "hold an answer that the config does not offer: it is exported as it is, and not learnt"
ORPHANED = "answer a control that the config no longer has: that is exported as it is, and not learnt"
RESPELLED = "hold another spelling of an option, or its value in place of its alias, and count as that option"
ADDED = "hold a label that an annotator added to the taxonomy, which is learnt like the others"
DISPUTED = "have annotations that disagree, and count as the majority's, or the median"


@dataclass(frozen=True)
class Condition:
    """`visibleWhen`: the control is asked only if one of these values is (or is not) chosen in another."""

    selected: bool
    tag_name: str | None
    values: frozenset[str]

    def holds(self, result: Sequence[Json]) -> bool:
        chosen = {
            str(name)
            for item in result
            if self.tag_name in (None, item.get("from_name"))
            for one in _as_list(item["value"].get("choices") or item["value"].get("taxonomy") or [])
            for name in _as_list(one)
        }
        return bool(chosen & self.values if self.values else chosen) == self.selected


@dataclass(frozen=True)
class Control:
    """An option's name is its alias or value; a path's is "a > b"."""

    tag: str
    name: str
    to_name: str
    paths: dict[tuple[str, ...], str]  # as annotations store them, with the names that people see
    kind: Kind
    conditions: tuple[Condition, ...]
    siblings: tuple[str, ...]  # the config's other controls

    @cached_property
    def options(self) -> dict[str, tuple[str, ...]]:
        return {" > ".join(path): path for path in self.paths}

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        spellings: dict[str, set[str]] = {}
        for name, path in self.options.items():
            for spelling in (name, self.paths[path]):
                spellings.setdefault(_loose(spelling), set()).add(name)
        return spellings

    def kind_for(self, labels: Iterable[Label]) -> Kind:
        """A taxonomy allows several paths, but most projects only ever choose one."""
        if self.tag == "taxonomy" and any(len(self.kind.names(label)) > 1 for label in labels):
            return Choices(
                self.kind.classes, self.kind.titles, mostly_one=True, descriptions=self.kind.descriptions
            )
        return self.kind

    def read(self, result: Any) -> Answer:
        items = [
            one for one in _as_list(result) if isinstance(one, dict) and isinstance(one.get("value"), dict)
        ]
        ours = [
            one["value"].get(self.tag, one["value"]) for one in items if one.get("from_name") == self.name
        ]
        if given := [value for value in ours if value or (value == 0 and self.tag != "rating")]:
            # An import can spread one answer over several items.
            value = given[0] if len(given) == 1 else [one for part in given for one in _as_list(part)]
            return self._read_number(value) if isinstance(self.kind, Number) else self._read_names(value)
        known = (self.name, *self.siblings)
        if orphans := [item["value"] for item in items if item.get("from_name") not in known]:
            return Answer(None, ORPHANED, orphans[0].get(self.tag, orphans[0]))
        if result and not items:
            return Answer(None, UNREADABLE, result)
        was_asked = all(condition.holds(items) for condition in self.conditions)
        can_tick_none = isinstance(self.kind, Choices) or self.tag == "taxonomy" or len(self.paths) == 1
        return Answer(NOTHING) if self.kind.optional and (can_tick_none or not was_asked) else EMPTY

    def _read_number(self, value: Any) -> Answer:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        return Answer(number) if math.isfinite(number) else Answer(None, UNREADABLE, str(value))

    def _read_names(self, value: Any) -> Answer:
        given = [" > ".join(map(str, _as_list(one))) for one in _as_list(value)]
        names, note = set[str](), ""
        for name in given:
            if name in self.options:
                names.add(name)
            elif len(matches := self._spellings.get(_loose(name), ())) == 1:
                names, note = names.union(matches), note or RESPELLED
            elif self.tag == "taxonomy" and not isinstance(value, dict):
                names, note = names | {name}, ADDED
            else:
                note = UNREADABLE
                break
        is_single = isinstance(self.kind, Choice)
        if note == UNREADABLE or (self.tag == "choices" and is_single and len(names) > 1):
            return Answer(None, UNREADABLE, given[0] if is_single and len(given) == 1 else given)
        return Answer(tuple(sorted(names)), note)

    def write(self, label: Label) -> list[Json]:
        """As a prediction's result. Like a browser, it writes none where nothing applies."""
        if label == NOTHING:
            return []
        value: Any = self.kind.plain(label)
        if isinstance(label, tuple):
            paths = [list(self.options.get(name) or name.split(" > ")) for name in label]
            value = paths if self.tag == "taxonomy" else list(label)
        return [
            {"from_name": self.name, "to_name": self.to_name, "type": self.tag, "value": {self.tag: value}}
        ]

    def settle(self, annotations: Sequence[Json]) -> Answer | None:
        """One answer for a task. Ground truth wins; otherwise each person's latest answer is a vote."""
        votes: dict[Any, Answer] = {}
        truths, otherwise = list[Answer](), SKIPPED
        for annotation in sorted(annotations, key=lambda one: (one["updated_at"], one["id"]), reverse=True):
            answer = SKIPPED if annotation["was_cancelled"] else self.read(annotation["result"])
            if is_copy(annotation):
                given = answer.as_given if answer.label in (None, NOTHING) else self.kind.plain(answer.label)
                otherwise = Answer(None, COPIED, given, "guess")
            elif answer in (SKIPPED, EMPTY):
                otherwise = answer if otherwise == SKIPPED else otherwise
            else:
                votes.setdefault(annotation["completed_by"], answer)
                truths += [answer] * annotation["ground_truth"]  # an import marks every annotation so
        if not (answers := truths or list(votes.values())):
            return otherwise if annotations else None
        labels = [answer.label for answer in answers if answer.label is not None]
        if 2 * len(labels) + (answers[0].label is not None) <= len(answers):
            return next(answer for answer in answers if answer.label is None)
        note = DISPUTED if len({answer.label for answer in answers}) > 1 else answers[0].note
        return Answer(self.kind.settle(labels), note, held_out=bool(truths))


def is_copy(annotation: Json) -> bool:
    """Whether "Create Annotations From Predictions" made it. A submit or an edit would name who saved it."""
    return bool(annotation.get("parent_prediction")) and not annotation.get("updated_by")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _loose(name: str) -> str:
    return " ".join(name.casefold().split())
