import numpy as np
from paddle.trainer.PyDataProvider2 import *


def set_types(settings, sparse, **_):
    settings.sparse = sparse
    settings.input_types = [(sparse_vector if sparse else dense_vector)(60)] * 2 + [integer_value(2)]


@provider(init_hook=set_types, should_shuffle=False)
def samples(settings, entry):
    rng = np.random.default_rng(len(entry))
    for _ in range(100):
        vectors = (rng.normal(size=(2, 60)) * (rng.random((2, 60)) < 0.04)).astype(np.float32)
        pairs = [[(int(index), float(row[index])) for index in row.nonzero()[0]] for row in vectors]
        yield *(pairs if settings.sparse else vectors), int(vectors.sum() > 0)
