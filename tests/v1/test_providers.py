"""Provider features that show only in a whole run."""

import re
from pathlib import Path

import numpy as np
import pytest
import xxhash
from support.cluster import weights

from paddle_lite.errors import ConfigError, DataError
from paddle_lite.run import train


def run(name, provider, config, **flags):
    Path(f"{name}_data.py").write_text(provider)
    Path("model.py").write_text(f"from paddle_lite.config import *\nsettings(4, 1.0)\n{config}")
    return train("model.py", num_passes=1, save_dir="out", **flags)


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


def hooked(
    hook, types="[dense_vector(1)]", sample="[float(position)]", config="x = data_layer('x', 1)", **flags
):
    return run(
        "hooked",
        f"""
import sys
from paddle.trainer.PyDataProvider2 import *
def hook(settings, **rest):
    {hook}
@provider({types}, init_hook=hook)
def samples(settings, entry):
    for position in range(12):
        yield {sample}
""",
        f"define_py_data_sources2(['entry'], None, 'hooked_data', 'samples')\n{config}\noutputs(sum_cost(x))",
        **flags,
    )


def test_settings_of_the_hook_take_effect(capsys):
    assert hooked("settings.calc_batch_size = lambda sample: len(settings.file_list[0])").train.samples == 60
    assert hooked("settings.pool_size = sys.maxsize").train.samples == 12
    capsys.readouterr()
    hooked("settings.should_shuffle = False", log_period=1)
    assert re.findall(r"CurrentCost=(\S+)", capsys.readouterr().err) == ["1.5", "5.5", "9.5"]
    with pytest.raises(ConfigError, match=r"the init_hook of provider hooked_data\.samples left: cache must"):
        hooked("settings.cache = {'a': 1}")


def test_ids_need_only_fit_the_layers_that_read_them():
    config = """
word = embedding_layer(data_layer("word", 12), 2)
x = classification_cost(fc_layer(word, 12, act=SoftmaxActivation()), data_layer("label", 1))
"""
    types = "[integer_value(1), integer_value(1)]"
    assert hooked("pass", types, "position or 0xffffffff, position", config).train.samples == 12
    for sample, slot in (("position + 1, 0", "word"), ("0, position + 1", "label")):
        with pytest.raises(DataError, match=f"slot '{slot}': id 12 is outside 0 to 11"):
            hooked("pass", types, sample, config)


def test_the_older_hook_gets_pickled_arguments():
    result = run(
        "wrapped",
        """
from paddle.trainer.PyDataProviderWrapper import *
@init_hook_wrapper
def hook(obj, file_list, value):
    obj.slots, obj.value = [DenseSlot(1)], value + len(file_list)
@provider(init_hook=hook)
def samples(settings, entry):
    yield [settings.value]
""",
        """
import pickle
TrainData(PyData(["entry"], "wrapped_data", "samples", pickle.dumps({"value": 2.5}), type="py"))
outputs(sum_cost(data_layer("x", 1)))
""",
    )
    assert result.train.cost == 3.5
