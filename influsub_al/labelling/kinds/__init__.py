"""The kinds of answer that a person can give. Each is one file."""

from influsub_al.labelling.kinds.base import NOTHING, Doubts, Guess, Kind, Label, from_json
from influsub_al.labelling.kinds.choice import Choice
from influsub_al.labelling.kinds.choices import Choices
from influsub_al.labelling.kinds.number import Number

__all__ = ["KINDS", "NOTHING", "Choice", "Choices", "Doubts", "Guess", "Kind", "Label", "Number", "from_json"]

KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Choice, Choices, Number)}
