import numpy as np
import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def visits():
    """A data frame with text, whole numbers, fractions and gaps. The site and the price decide a click."""
    pandas = pytest.importorskip("pandas")
    rng, rows = np.random.default_rng(0), 3000
    site, price = rng.integers(20, size=rows), rng.lognormal(size=rows).round(3)
    frame = pandas.DataFrame(
        {
            "site": [f"s{each}.org" for each in site],
            "user": rng.integers(10**12, 10**12 + 400, size=rows),
            "price": np.where(rng.random(rows) < 0.1, np.nan, price),
            "click": (site % 2 + 0.3 * np.log(price) + rng.normal(0, 0.5, rows) > 0.5).astype(int),
        }
    )
    return frame.astype({"site": "category"})
