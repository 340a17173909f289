"""A config with every part that a replayed step can have, and data for it."""

from pathlib import Path

import numpy as np

CONFIG = Path(__file__).parents[1] / "training" / "configs" / "replayed.py"


def write_data(path, count):
    rng, lines = np.random.default_rng(0), ["click,kind,rating,weight,user,item,site,x,y,z,text"]
    for _ in range(count):
        labels = rng.integers(2), rng.integers(3), rng.integers(5), rng.integers(1, 4)
        keys = f"u{rng.integers(900)}", f"i{rng.zipf(1.3)}", rng.choice(["", "a", "b"])
        text = " ".join(f"w{word}" for word in rng.zipf(1.5, rng.integers(6)))
        lines.append(",".join(map(str, [*labels, *keys, *rng.normal(size=3).round(3), text])))
    Path(path).write_text("\n".join(lines) + "\n")
