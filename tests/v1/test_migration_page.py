"""The lists in docs/migrating.md are true to the code."""

import re
from pathlib import Path

import pytest

import paddle_lite.config as dialect
from paddle_lite.compat import unsupported
from paddle_lite.config.load import load_config
from paddle_lite.errors import ConfigError
from paddle_lite.nn.layer import LAYER_TYPES
from paddle_lite.training import flags

PAGE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text()


def listed(heading):
    section = PAGE.split(f"### {heading}\n")[1].split("\n#")[0]
    return set(re.findall(r"`(?:--)?([\w-]+)[^`]*`", section))


def test_what_is_said_to_work_exists():
    assert len(names := listed("Config names that work")) > 100
    assert names <= set(dialect.__all__)
    assert listed("Layer types that work") <= LAYER_TYPES.keys()
    assert listed("Rarer flags that work") - {"job"} <= flags.WORKING.keys()


def test_the_lists_of_what_does_not_are_whole():
    assert listed("Refused config names") == unsupported.NAMES
    assert listed("Refused layer types") == unsupported.LAYER_TYPES
    assert listed("Refused evaluator types") == unsupported.EVALUATOR_TYPES
    assert listed("Refused flags") == flags.UNSUPPORTED.keys()
    assert listed("Flags with no effect") == flags.IGNORED.keys()


def test_each_refusal_names_what_it_refuses():
    lines = {f"{name}()": name for name in unsupported.NAMES}
    lines |= {f"Layer('a', {name!r})": repr(name) for name in unsupported.LAYER_TYPES}
    lines |= {f"Evaluator('a', {name!r}, [])": repr(name) for name in unsupported.EVALUATOR_TYPES}
    for line, name in lines.items():
        Path("model.py").write_text(f"from paddle.trainer_config_helpers import *\n{line}\n")
        with pytest.raises(ConfigError, match=f"model.py:2: .*{name} is a part of PaddlePaddle v1 that"):
            load_config("model.py", {})
