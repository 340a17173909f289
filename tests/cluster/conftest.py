import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.cluster import Cluster


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def cluster():
    with Cluster() as processes:
        yield processes


@pytest.fixture
def model():
    return Path(__file__).parent / "configs" / "model.py"


@pytest.fixture
def namespaces():
    command = ["unshare", "--map-root-user", "--net", "ip", "link", "set", "lo", "up"]
    if not shutil.which("unshare") or subprocess.run(command, env=os.environ).returncode:
        pytest.skip("network namespaces cannot be made here")


@pytest.fixture
def inside(cluster, namespaces):
    """Starts a command in the test's namespace."""
    return cluster.network()
