import numpy as np
from paddle.trainer.PyDataProvider2 import *


def declare(settings, rows, **others):
    settings.input_types = [sparse_binary_vector(rows), integer_value(2)]


@provider(init_hook=declare)
def process(settings, path):
    with np.load(path) as saved:
        for ids, label in zip(saved["ids"], saved["labels"].tolist(), strict=True):
            yield ids.tolist(), label
