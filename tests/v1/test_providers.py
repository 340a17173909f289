"""Provider features that show only in a whole run."""

from pathlib import Path

import numpy as np
import xxhash
from support.cluster import weights

from paddle_lite.run import train


def run(name, provider, config):
    Path(f"{name}_data.py").write_text(provider)
    Path("model.py").write_text(f"from paddle_lite.config import *\nsettings(4, 1.0)\n{config}")
    return train("model.py", num_passes=1, save_dir="out")


def test_empty_inner_sequences_pool_to_zeros_and_shares_are_logged():
    result = run(
        "nested",
        """
from paddle.trainer.PyDataProvider2 import *
@provider([dense_vector_sub_sequence(1)], calc_batch_size=len)
def samples(settings, entry):
    yield from ([[], [[2], [4]]], [[[8]], [], [], []], [[]], [])
""",
        """
define_py_data_sources2(["entry"], None, "nested_data", "samples")
inner = pooling_layer(data_layer("x", 1), MaxPooling(), agg_level=AggregateLevel.EACH_SEQUENCE)
outputs(sum_cost(pooling_layer(inner, AvgPooling())))
""",
    )
    assert (result.train.samples, result.train.cost) == (7, (4 / 2 + 8 / 4) / 7)


def test_a_string_slot_holds_keys():
    result = run(
        "strings",
        """
from paddle.trainer.PyDataProviderWrapper import *
@provider(slots=[StringSlot(1), StringSlot(1)])
def samples(settings, entry):
    yield from (("é", "unread"), ("é".encode(), ""), ("b", ""))
""",
        """
TrainData(PyData(["entry"], "strings_data", "samples"))
word, note = data_layer("word", keyed=True), data_layer("note", 1)
inputs(word, note)
outputs(sum_cost(embedding_layer(word, 1, param_attr=ParamAttr("table", initial_std=0))))
""",
    )
    keys = [xxhash.xxh64_intdigest(text.encode(), xxhash.xxh64_intdigest(b"word")) for text in "éb"]
    order = np.array(keys, np.uint64).view(np.int64).argsort()
    assert weights(result.checkpoint)["table"].ravel().tolist() == np.array([-2, -1])[order].tolist()
