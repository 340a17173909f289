from dataclasses import replace

import numpy as np
import pytest

from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.samples import between
from paddle_lite.training.validation import Fingerprint

SLOTS = {
    "label": Slot(ids=np.array([0, 1, 1])),
    "dense": Slot(values=np.float32([[1, 2], [3, 4], [5, 6]])),
    "bag": Slot(np.float32([1, 2, 1]), np.array([7, 8, 9]), np.array([0, 2, 2, 3])),
    "words": Slot(ids=np.array([4, 5, 6, 4]), starts=np.array([0, 1, 3, 4])),
}


def fingerprint(*batches):
    total = Fingerprint()
    assert len(list(total.adding(batches))) == len(batches)
    return total.value


def test_batches_and_their_order_do_not_matter():
    whole = Batch(SLOTS, 3)
    assert fingerprint(between(whole, 1, 3), between(whole, 0, 1)) == fingerprint(whole)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("label", {"ids": np.array([1, 0, 1])}),
        ("dense", {"values": np.float32([[2, 1], [3, 4], [5, 6]])}),
        ("bag", {"values": np.float32([2, 1, 1])}),
        ("bag", {"offsets": np.array([0, 1, 2, 3])}),
        ("words", {"starts": np.array([0, 2, 3, 4])}),
    ],
)
def test_values_that_trade_places_do(name, change):
    changed = SLOTS | {name: replace(SLOTS[name], **change)}
    assert fingerprint(Batch(changed, 3)) != fingerprint(Batch(SLOTS, 3))
