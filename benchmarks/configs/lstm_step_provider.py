import numpy as np
from paddle.trainer.PyDataProvider2 import *


def declare(settings, words, **others):
    settings.input_types = [integer_value_sequence(words), integer_value(2)]


@provider(init_hook=declare, should_shuffle=False)
def process(settings, path):
    with np.load(path) as saved:
        ids, ends, labels = (
            saved["ids"].tolist(),
            saved["lengths"].cumsum().tolist(),
            saved["labels"].tolist(),
        )
    for start, end, label in zip([0, *ends], ends, labels, strict=False):
        yield ids[start:end], label
