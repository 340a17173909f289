import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working directory is a copy of a project that is written as v1's were."""
    shutil.copytree(Path(__file__).parent / "configs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    return tmp_path
