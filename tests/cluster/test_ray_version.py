import tomllib
from pathlib import Path
from unittest.mock import Mock

import pytest

from paddle_lite.cluster.launch.ray_engine import ray_engine
from paddle_lite.errors import ResourceError


def test_a_ray_without_the_private_name_is_refused_with_the_versions_that_work(monkeypatch):
    ray = pytest.importorskip("ray")
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    monkeypatch.setattr(ray, "init", Mock(side_effect=AssertionError("Ray must not start")))
    with pytest.raises(ResourceError, match="without its API server") as refusal, ray_engine(b"", 1):
        pass
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (requirement,) = project["optional-dependencies"]["ray"]
    assert "<" in requirement and f"pip install '{requirement}'" in str(refusal.value)
