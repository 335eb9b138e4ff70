import numpy as np
import pytest
from scipy import stats

from influsub_al.label_studio.bounds import (
    certified_threshold,
    default_sample_size,
    error_ceilings,
    mean_interval,
    share_interval,
)

ERROR_RATES = {
    "calibrated": lambda confidence: (1 - confidence) ** 4,
    "just short everywhere": lambda confidence: np.full(len(confidence), 0.056),
    "most wrong where most sure": lambda confidence: np.where(confidence > 0.9, 0.3, 0.03),
}


def audits(shape, tasks, repeats=150):
    """For each audit, the precision of what it accepted (1 for nothing) and the share accepted."""
    rng = np.random.default_rng(0)
    for _ in range(repeats):
        confidence = rng.random(tasks)
        wrong = rng.random(tasks) < ERROR_RATES[shape](confidence)
        sample = rng.permutation(tasks)[:300]
        threshold = certified_threshold(confidence, sample, wrong[sample], 0.95)
        accepted = confidence >= (np.inf if threshold is None else threshold)
        accepted[sample] = False
        yield 1 - wrong[accepted].sum() / max(accepted.sum(), 1), accepted.mean()


@pytest.mark.parametrize("tasks", [600, 10_000])
@pytest.mark.parametrize("shape", ERROR_RATES)
def test_the_bound_holds_whatever_confidence_means(shape, tasks):
    assert np.mean([precision < 0.95 for precision, _ in audits(shape, tasks)]) <= 0.1


def test_a_good_model_has_much_accepted():
    best_possible = 0.25**0.25
    assert np.mean([share for _, share in audits("calibrated", 10_000)]) > best_possible / 2


@pytest.mark.parametrize(
    ("total", "size", "precision"), [(400, 300, 0.95), (5000, 300, 0.95), (3000, 900, 0.7)]
)
def test_the_band_spends_its_risk_and_no_more(total, size, precision):
    counts, ceilings = error_ceilings(total, size, precision)
    rng = np.random.default_rng(0)
    samples = np.sort([rng.choice(total, size, replace=False) for _ in range(6000)])
    assert 0.07 < (samples[:, counts] > ceilings).any(axis=1).mean() < 0.11


def test_equal_confidences_are_accepted_all_or_none():
    confidence, sample = np.zeros(5000), np.arange(300)
    assert certified_threshold(confidence, sample, sample < 3, 0.95) == 0
    assert certified_threshold(confidence, sample, sample < 14, 0.95) is None
    assert certified_threshold(confidence[:300], sample, sample < 0, 0.95) is None


def test_intervals_match_scipy():
    for hits in (0, 7, 20):
        ours = share_interval(hits, 20)
        assert (ours["low"], ours["high"]) == pytest.approx(stats.binomtest(hits, 20).proportion_ci(0.9))
    ours = mean_interval(errors := [3.0, 4.0, 6.0, 5.5])
    assert (ours["low"], ours["high"]) == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval(0.9))
    assert default_sample_size(0.95) == 300
