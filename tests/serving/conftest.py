import csv
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import paddle_lite as pl


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def configs():
    return Path(__file__).parent / "configs"


class Shop:
    """Made-up visits. The test file has sites that training never saw."""

    def __init__(self, folder, config):
        self.folder, self.config = folder, config
        self.train_rows, self.test_rows = self._visits(600, sites=12), self._visits(90, sites=15)
        self.train = self.write(folder / "train.csv", self.train_rows)
        self.test = self.write(folder / "test.csv", self.test_rows)
        self.model, self.net = cache(self._train), cache(self._train_net)

    @staticmethod
    def _visits(count, sites):
        random = np.random.default_rng(count)
        return [
            {
                "id": f"visit{number}",
                "click": int(site % 3 == 0 or random.random() < 0.1),
                "size": ["small", "=large", "mid, or so"][site % 3],
                "spent": site / 4,
                "site": f"site{site}",
                "hour": int(random.integers(4)),
                "price": round(random.lognormal(2, 1), 2) if number % 7 else None,
                "tags": "|".join(random.choice(list("abcd"), number % 3)),
                "query": " ".join(random.choice(["Red", "shoes", "cheap!"], 1 + number % 3)),
            }
            for number, site in enumerate(random.integers(sites, size=count).tolist())
        ]

    @staticmethod
    def write(path, rows, without=()):
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, [n for n in rows[0] if n not in without], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        return path

    def _train(self, **arguments):
        save_dir = self.folder / f"model{self.model.cache_info().misses}"
        data = {"train_data": self.train, "test_data": self.test}
        return pl.train(self.config, config_args=arguments, save_dir=save_dir, log_period=5, **data)

    def _train_net(self, net):
        config, save_dir = self.config.with_name("nets.py"), self.folder / net
        return pl.train(config, config_args={"net": net}, train_data=self.train, save_dir=save_dir).model


@pytest.fixture(scope="session")
def shop(tmp_path_factory, configs):
    return Shop(tmp_path_factory.mktemp("shop"), configs / "shop.py")
