import numpy as np
from paddle.trainer.PyDataProvider2 import *


def declare(settings, kind, **others):
    vector = dense_vector_sequence if kind == "sequence" else dense_vector
    label = {"single": integer_value, "several": sparse_binary_vector, "sequence": integer_value_sequence}[
        kind
    ]
    settings.kind, settings.input_types = kind, [vector(6), vector(2), label(6), vector(1)]


@provider(init_hook=declare, should_shuffle=False)
def process(settings, count):
    random = np.random.default_rng(0)

    def row():
        label = int(random.integers(6))
        labels = list(range(label))[-2:] if settings.kind == "several" else label
        x = np.eye(6)[label] + random.normal(0, 0.1, 6)
        return x.tolist(), random.normal(0, 0.3, 2).tolist(), labels, [random.uniform(0.5, 1.5)]

    for number in range(int(count)):
        steps = [row() for _ in range(1 + number % 3)]
        yield list(map(list, zip(*steps, strict=True))) if settings.kind == "sequence" else steps[0]
