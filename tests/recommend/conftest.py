from pathlib import Path

import pytest
from support import views


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def rows():
    """Those of views.csv. test.csv has others."""
    views.write("test.csv", views.COLUMNS, views.views(400, seed=1))
    views.write("views.csv", views.COLUMNS, rows := views.views(1000))
    return rows


@pytest.fixture
def towers(rows):
    return Path(__file__).parent / "configs" / "towers.py"
