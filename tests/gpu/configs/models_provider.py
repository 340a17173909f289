import numpy as np
from paddle.trainer.PyDataProvider2 import *
from paddle.trainer.PyDataProviderWrapper import StringSlot

TYPES = [dense_vector(16), integer_value_sequence(6), StringSlot(), integer_value(2)]


@provider(input_types=TYPES)
def samples(settings, count):
    random = np.random.default_rng(int(count))
    for number in range(int(count)):
        words, key = random.integers(0, 6, random.integers(1, 5)), f"user {random.integers(7)}"
        yield random.random(16).tolist(), words.tolist(), key, number % 2
