import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from influsub_al.influence import losses

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(40, 3))
SIGNS = 2 * np.eye(3)[RNG.integers(3, size=40)] - 1
POSITIVE = RNG.gamma(2, size=(40, 1))

CASES = [
    (losses.SquaredError(), Z, RNG.normal(size=(40, 3))),
    (losses.Logistic(), Z, SIGNS),
    (losses.SquaredHinge(), Z, SIGNS),
    (losses.Softmax(), Z, SIGNS),
    (losses.Huber(1.35), np.column_stack([Z[:, 0], np.full(40, 0.8)]), POSITIVE),
    (losses.Tweedie(0, log_link=False), Z[:, :1], POSITIVE),
    (losses.Tweedie(1.5, log_link=False), np.exp(Z[:, :1]), POSITIVE),
    *[(losses.Tweedie(power), Z[:, :1], POSITIVE) for power in (0, 1, 1.5, 2, 3)],
]


@pytest.mark.parametrize(("loss", "z", "y"), CASES)
def test_derivatives_match_finite_differences(loss, z, y):
    curvature = loss.curvature(z, y)
    for k, unit in enumerate(np.eye(z.shape[1])):
        up, down = z + 1e-6 * unit, z - 1e-6 * unit
        slope = (loss.value(up, y) - loss.value(down, y)) / 2e-6
        bend = (loss.gradient(up, y) - loss.gradient(down, y)) / 2e-6
        np.testing.assert_allclose(loss.gradient(z, y)[:, k], slope, rtol=1e-5, atol=1e-7)
        np.testing.assert_allclose(curvature.times(np.tile(unit, (40, 1))), bend, rtol=1e-5, atol=1e-7)
        np.testing.assert_allclose(curvature.diagonal[:, k], bend[:, k], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("power", [0, 1, 1.5, 2, 3])
def test_deviance_is_on_the_scale_of_scikit_learn(power):
    expected = metrics.mean_tweedie_deviance(POSITIVE[:, 0], np.exp(Z[:, 0]), power=power)
    assert losses.Tweedie(power).value(Z[:, :1], POSITIVE).mean() == pytest.approx(expected)


def test_softmax_is_log_loss():
    expected = metrics.log_loss(SIGNS.argmax(axis=1), softmax(Z, axis=1))
    assert losses.Softmax().value(Z, SIGNS).mean() == pytest.approx(expected)


@pytest.mark.parametrize("loss", [losses.Logistic(), losses.Softmax()])
def test_saturated_outputs_stay_finite(loss):
    z = 1e4 * Z
    parts = loss.value(z, SIGNS), loss.gradient(z, SIGNS), loss.curvature(z, SIGNS).diagonal
    assert all(np.isfinite(part).all() for part in parts)
