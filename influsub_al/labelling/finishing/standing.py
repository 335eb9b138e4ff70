"""Where a project stands: which labels are accepted, and which rows are still open."""

from typing import Any

import numpy as np

from influsub_al.labelling.finishing.ledger import Checks
from influsub_al.labelling.finishing.report import report
from influsub_al.labelling.finishing.terms import Terms
from influsub_al.labelling.kinds import Guess, Kind


class Standing:
    def __init__(self, checks: Checks, kind: Kind, goal: Terms | None) -> None:
        self.verdicts = checks.judge(kind, goal)
        self.accepting = [verdict for verdict in self.verdicts if verdict.accepted.any()]
        self.audit = next((verdict for verdict in self.verdicts if verdict.check.is_audit), None)
        # The unanswered part of an audit's sample, in the order drawn.
        self.sample: list[int] = self.audit.check.keys[self.audit.waiting].tolist() if self.audit else []
        accepted = [verdict.check.keys[verdict.accepted] for verdict in self.accepting]
        self.accepted_count = sum(map(len, accepted))
        settled = np.concatenate([np.fromiter(checks.answers.all, np.int64), *accepted])
        self.open = np.union1d(np.setdiff1d(checks.pool.keys, settled), self.sample).astype(np.int64)
        self.was_voided = (
            bool(len(self.open))
            and not self.accepting
            and any(checks.is_void(one, kind) for one in checks.all)
        )

    def accepted(self) -> dict[int, Guess]:
        """They are the frozen labels: a check says nothing about a later model."""
        return {
            int(verdict.check.keys[at]): verdict.check.guesses[at]
            for verdict in self.accepting
            for at in np.flatnonzero(verdict.accepted)
        }

    def audit_report(self) -> dict[str, Any] | None:
        if not self.audit:
            return None
        facts = report(self.audit)
        return facts | {"left_for_people": len(self.open)} if facts["finished"] else facts
