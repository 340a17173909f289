import sys
from textwrap import dedent

import pytest

from paddle_lite.config.load import load_config
from paddle_lite.errors import ConfigError

# Four lines, so a test's own text starts at line 5.
PREAMBLE = """\
from paddle.trainer_config_helpers import *
settings(batch_size=8)
x = data_layer("x", 100)
y = data_layer("y", 4)
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def load(tmp_path):
    def load(text, arguments=None, *, preamble=PREAMBLE, **flags):
        (tmp_path / "model.py").write_text(preamble + dedent(text).lstrip("\n"))
        return load_config("model.py", arguments or {}, **flags)

    return load


@pytest.fixture
def refusal(load):
    def refusal(*args, **keywords):
        with pytest.raises(ConfigError) as caught:
            load(*args, **keywords)
        return str(caught.value)

    return refusal
