import numpy as np
import pytest
from support.singa import write_shard


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """A working directory with shards of 20 and 12 images of 6 x 6. Gives them as the job's parser does."""
    monkeypatch.chdir(tmp_path)
    random, parts = np.random.default_rng(0), {}
    for name, count in (("train", 20), ("test", 12)):
        images, labels = (
            random.integers(256, size=(count, 6, 6), dtype=np.uint8),
            random.integers(3, size=count),
        )
        write_shard(name, images, labels)
        parts[name] = images[:, None] / 127.5 - 1, labels
    return parts
