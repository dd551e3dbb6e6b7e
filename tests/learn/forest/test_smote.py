import numpy as np
from sklearn.neighbors import NearestNeighbors

from meterlens.learn.forest import smote

NUMBERS = np.zeros(4, bool)


def test_neighbours_match_scikit_learns():
    rows = np.random.default_rng(0).random((300, 4), np.float32)
    expected = NearestNeighbors(n_neighbors=5).fit(rows).kneighbors(return_distance=False)
    assert np.array_equal(smote.nearest_neighbours(rows, NUMBERS), expected)


def test_many_rows_are_searched_in_groups(monkeypatch):
    monkeypatch.setattr(smote, "SEARCHED_ROWS", 40)
    rows = np.repeat(np.arange(100, dtype=np.float32)[:, None], 4, axis=1)
    assert smote.nearest_neighbours(rows, NUMBERS)[50].tolist() == [47, 53, 44, 56, 41]


def test_categories_differ_equally_whatever_their_codes():
    rows = np.array([[0.0, 0], [0.2, 1], [0.1, 90]], np.float32)
    assert smote.nearest_neighbours(rows, np.array([False, True]))[0].tolist() == [2, 1]


def test_numbers_are_interpolated_and_categories_are_not():
    rows, is_category = np.array([[0, 0, 2], [1, 10, 8]], np.float32), np.array([False, False, True])
    neighbours = smote.nearest_neighbours(rows, is_category)
    made = smote.synthetic_rows(rows, neighbours, is_category, 500, np.random.default_rng(0))
    assert np.allclose(made[:, 1], 10 * made[:, 0], atol=1e-5)
    assert np.histogram(made[:, 0], 5, (0, 1))[0].min() > 70
    assert np.array_equal(made[:, 2], np.where(made[:, 0] < 0.5, 2, 8))


def test_a_constant_column_scales_to_one_half():
    rows = np.array([[2, 7], [6, 7], [3, 7]], np.float32)
    assert smote.min_max_scaled(rows, rows).tolist() == [[0, 0.5], [1, 0.5], [0.25, 0.5]]
