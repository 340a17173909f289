import sys
from textwrap import dedent

import pytest

from paddle_lite.config.load import load_config
from paddle_lite.data.sources import open_source


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def declare(tmp_path, monkeypatch):
    """The job of a config that has a source and data layers, and nothing else."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def declare(source, layers, *files, batch_size=64):
        text = f"""
            from paddle_lite.config import *
            settings(batch_size={batch_size})
            TrainData({source})
            layers = [{layers}]
            Inputs(*layers)
            Outputs(layers[0])
        """
        (tmp_path / "model.py").write_text(dedent(text))
        return load_config(str(tmp_path / "model.py"), {}, train_data=list(map(str, files))).job

    return declare


@pytest.fixture
def open_table(declare):
    def open_table(source, layers, *files, training=False, classes=None, layout=None, **settings):
        job = declare(source, layers, *files, **settings)
        return open_source(job.train_data, job, training=training, seed=1, classes=classes, layout=layout)

    return open_table
