"""Successive halving whose early rounds train on chosen rows instead of random ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV

from influsub_al.estimators.unwrap import Estimator
from influsub_al.rows.checks import check_count, check_labels, check_random_state
from influsub_al.rows.containers import Positions, Rows, count_rows, take_rows
from influsub_al.subset.choosing import select_subset

FEWEST_SCORING_ROWS = 1_000


class InfluenceHalvingSearchCV(HalvingGridSearchCV):  # type: ignore[misc]
    """scikit-learn's `HalvingGridSearchCV`, with each round trained on a prefix of `select_subset`'s picks.

    Rows are chosen once for each fold, from its training part alone, so the scoring part has no say in them.

    `selector` is the model that the rows are chosen for: by default `estimator` as given. A fold's first
    `max_selected` rows are chosen, and any more that a round needs are random. Each round is scored on at
    least 1,000 rows of the fold, if it has them. The other parameters and all results are the parent's.
    """

    def __init__(
        self,
        estimator: Estimator,
        param_grid: Any,
        *,
        selector: Estimator = None,
        max_selected: int = 500,
        factor: float = 3,
        max_resources: int | str = "auto",
        min_resources: int | str = "exhaust",
        aggressive_elimination: bool = False,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool = True,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            factor=factor,
            max_resources=max_resources,
            min_resources=min_resources,
            aggressive_elimination=aggressive_elimination,
            cv=cv,
            scoring=scoring,
            refit=refit,
            error_score=error_score,
            return_train_score=return_train_score,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.selector = selector
        self.max_selected = max_selected

    def _run_search(self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any = None) -> None:
        prefixes = _Prefixes(
            self._checked_cv_orig,
            self.estimator if self.selector is None else self.selector,
            check_count("max_selected", self.max_selected),
            self.max_resources_,
            check_random_state(self.random_state),
            self.verbose,
        )

        def evaluate_on_prefixes(candidates: Any, cv: Any, more_results: Any, **options: Any) -> Any:
            prefixes.resources = more_results["n_resources"][0]
            return evaluate_candidates(candidates, prefixes, more_results=more_results, **options)

        # Only later releases of scikit-learn pass a callback context, and they require it.
        context = {} if callback_ctx is None else {"callback_ctx": callback_ctx}
        super()._run_search(evaluate_on_prefixes, **context)


@dataclass
class _Prefixes:
    """A splitter that gives each fold's first rows. `resources` counts rows of the whole data set."""

    folds: Any
    selector: Estimator
    max_selected: int
    max_resources: int
    rng: np.random.Generator
    verbose: int
    resources: int = 0
    _ordered: list[tuple[Positions, Positions]] = field(default_factory=list)

    def split(self, X: Rows, y: Any, **options: Any) -> Iterator[tuple[Positions, Positions]]:
        if not self._ordered:
            self._ordered = [
                (self._order(X, y, train), self.rng.permutation(test))
                for train, test in self.folds.split(X, y, **options)
            ]
        share = self.resources / count_rows(X)
        for train, test in self._ordered:
            yield train[: int(share * len(train))], test[: max(int(share * len(test)), FEWEST_SCORING_ROWS)]

    def _order(self, X: Rows, y: Any, train: Positions) -> Positions:
        labels = check_labels("y", y, "X", X)[train]
        most_needed = len(train) * self.max_resources // count_rows(X)
        size = max(1, min(self.max_selected, most_needed, len(train) // 2))
        report = None if self.verbose else lambda done, total: None
        rows = take_rows(X, train)
        picks = select_subset(self.selector, rows, labels, size, progress=report, random_state=self.rng)
        return np.concatenate([train[picks], self.rng.permutation(np.delete(train, picks))])
