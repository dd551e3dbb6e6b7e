import numpy as np

from meterlens.learn.clustering.powers import exp2, log2


def test_log2_matches_numpy():
    values = np.geomspace(1e-35, 1e35, 2001, dtype=np.float32)
    np.testing.assert_allclose(list(map(log2, values)), np.log2(values, dtype=float), rtol=3e-7, atol=3e-7)


def test_exp2_matches_numpy_down_to_its_floor():
    powers = np.linspace(-200, 0, 2001, dtype=np.float32)
    np.testing.assert_allclose(list(map(exp2, powers)), np.exp2(powers.clip(-60), dtype=float), rtol=5e-7)
