import numpy as np
from scipy.stats import kstest

from meterlens.runtime.draws import id_draws

IDS = [f"M{number:06}" for number in range(20_000)]


def test_a_draw_depends_only_on_its_id_and_seed():
    np.testing.assert_array_equal(id_draws(IDS[::-7], 3), id_draws(IDS, 3)[::-7])


def test_draws_of_consecutive_ids_are_uniform_and_unrelated():
    draws = id_draws(IDS, 0)
    assert kstest(draws, "uniform").pvalue > 0.01
    for other in (np.roll(draws, 1), id_draws(IDS, 1), id_draws(IDS, 0, salt=1)):
        assert abs(np.corrcoef(draws, other)[0, 1]) < 0.03
