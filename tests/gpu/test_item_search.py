"""The best items on a GPU, against the CPU's search."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from paddle_lite.data.seen_items import Excluded, SeenItems
from paddle_lite.nn.candidates import ItemSearch
from paddle_lite.nn.gpu.item_search import GpuItemSearch
from paddle_lite.tables.devices import open_device

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize(("items", "top"), [(1, 1), (40, 40), (700, 1), (700, 10), (1500, 300)])
def test_the_same_lists_with_ties_and_exclusions(items, top, monkeypatch):
    """Small whole numbers give exact scores, and many equal ones."""
    monkeypatch.setattr("paddle_lite.nn.gpu.item_search._SCORES_AT_ONCE", 4 * items)
    random = np.random.default_rng(0)
    vectors, users = (random.integers(-2, 3, (rows, 3)).astype(np.float32) for rows in (items, 9))
    biases = random.choice(np.float32([0, -0.0, 0.5, -7, -np.inf]), items)
    users[0] = 0
    seen = SeenItems(random.integers(8, size=3 * items), random.integers(-1, items, 3 * items))
    for excluded in (seen.of(np.arange(9)), Excluded.single(random.integers(-1, items, 9))):
        places, scores = GpuItemSearch(open_device("cuda"), vectors, biases).best(users, excluded, top)
        expected_places, expected_scores = ItemSearch(vectors, biases, 1).best(users, excluded, top)
        assert_array_equal(places, expected_places)
        assert_array_equal(scores[places >= 0], expected_scores[places >= 0])
