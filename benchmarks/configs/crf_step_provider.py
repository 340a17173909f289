import numpy as np
from paddle.trainer.PyDataProvider2 import *


def declare(settings, features, tags, **others):
    settings.input_types = [sparse_binary_vector_sequence(features), integer_value_sequence(tags)]


@provider(init_hook=declare, should_shuffle=False, cache=CacheType.CACHE_PASS_IN_MEM)
def process(settings, path):
    with np.load(path) as saved:
        ids, tags, ends = saved["ids"], saved["tags"], saved["lengths"].cumsum().tolist()
    for start, end in zip([0, *ends], ends, strict=False):
        yield ids[start:end].tolist(), tags[start:end].tolist()
