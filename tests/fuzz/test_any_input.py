"""A quick, seeded run of the fuzzing targets, on the ordinary build. `run` is the thorough one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzz.targets import TARGETS, try_input

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PIECES = st.binary(max_size=12) | st.sampled_from(
    [*map(str.encode, '019 \t\r\n\0",:.-e#|'), b"9" * 20, b"e38", b"nan", b"\xff" * 8, b"\xef\xbb\xbf"]
)


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_are_valid(name):
    for seed in TARGETS[name].seeds:
        TARGETS[name].check(seed)


@pytest.mark.parametrize("name", TARGETS)
@given(draws=st.data())
def test_edited_seeds_are_read_or_refused(name, draws):
    data = bytearray(draws.draw(st.sampled_from(TARGETS[name].seeds)))
    for piece, overwrites in draws.draw(st.lists(st.tuples(PIECES, st.booleans()), min_size=1, max_size=4)):
        start = draws.draw(st.integers(0, len(data)))
        data[start : start + len(piece) * overwrites] = piece
    try_input(name, bytes(data))
