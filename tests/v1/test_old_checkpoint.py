"""Parameter files in v1's layout give the outputs that PyTorch computes from the same numbers."""

import struct
from pathlib import Path

import numpy as np
import pytest

from paddle_lite.run import train

torch = pytest.importorskip("torch")

CONFIG = """
from paddle.trainer_config_helpers import *
define_py_data_sources2(None, ["entry"], "three_sentences", "samples")
settings(batch_size=3)
outputs(batch_norm_layer(bidirectional_lstm(embedding_layer(data_layer("word", 5), 4), 3), TanhActivation()))
"""
SENTENCES = [[4, 0, 2, 2], [1], [3, 0]]
PROVIDER = f"""
from paddle.trainer.PyDataProvider2 import *
@provider([integer_value_sequence(5)])
def samples(settings, entry):
    yield from {SENTENCES}
"""


def candidate_first(gates):
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4)
    return torch.cat([candidate, input_gate, forget_gate, output_gate])


@torch.no_grad()
def test_a_bidirectional_lstm_with_batch_norm():
    torch.manual_seed(0)
    table, lstm, norm = torch.randn(5, 4), torch.nn.LSTM(4, 3, bidirectional=True), torch.nn.BatchNorm1d(6)
    files = {"___embedding_0__.w0": table}
    for suffix, values in zip(
        ("w0", "w1", "w2", "wbias"),
        (norm.weight, norm.running_mean, norm.running_var, norm.bias),
        strict=True,
    ):
        files[f"___batch_norm_0__.{suffix}"] = values.uniform_(0.2, 1)
    for side, (outer, inner, *biases) in zip(("fw", "bw"), lstm.all_weights, strict=True):
        name = f"__bidirectional_lstm_0___{side}"
        files[f"_lstm_transform_{name}.w0"] = candidate_first(outer).T
        files[f"_{name}.w0"] = candidate_first(inner).T
        files[f"_{name}.wbias"] = torch.cat([candidate_first(sum(biases)), torch.zeros(9)])
    Path("old").mkdir()
    for name, values in files.items():
        Path("old", name).write_bytes(struct.pack("<iIQ", 0, 4, values.numel()) + values.numpy().tobytes())
    Path("model.py").write_text(CONFIG)
    Path("three_sentences.py").write_text(PROVIDER)

    train("model.py", job="test", init_model_path="old", feat_file="features")
    ends = torch.stack([lstm(table[sentence])[1][0].ravel() for sentence in SENTENCES])
    expected = norm.eval()(ends).tanh()
    np.testing.assert_allclose(np.fromfile("features", "<f4").reshape(3, 6), expected, atol=1e-6)
