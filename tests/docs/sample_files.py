"""Small made-up files, in the formats that the manual's examples read."""

import gzip
import struct
from pathlib import Path

import numpy as np

ROWS = 200


def write(name, lines):
    data = "".join(f"{line}\n" for line in lines).encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def _labelled_numbers(name, columns, below):
    """The label is the parity of the first number."""
    numbers = np.random.default_rng(list(name.encode())).integers(below, size=(ROWS, columns))
    return [(row[0] % 2, row) for row in numbers.tolist()]


def libsvm(*names):
    for name in names:
        rows = _labelled_numbers(name, 4, 123)
        write(name, (f"{2 * y - 1:+} " + " ".join(f"{x + 1}:1" for x in row) for y, row in rows))


def criteo(*names):
    for name in names:
        lines = []
        for label, row in _labelled_numbers(name, 39, 8):
            counts = [str(5 * x - 6) if x else "" for x in row[:13]]
            categories = [f"68fd1e6{x}" if x else "" for x in row[13:]]
            lines.append("\t".join([str(label), *counts, *categories]))
        write(name, lines)


def ratings(name, separator, columns):
    rows = [
        (("ann", "bo", "cy")[user % 3], 1040 + item, 1 + item % 5, 1365029107)
        for _, (user, item) in _labelled_numbers(name, 2, 9)
    ]
    write(name, (separator.join(map(str, row[:columns])) for row in rows))


def visits(*names, label="click"):
    for name in names:
        lines = (
            f"v{i},{y},{'abcdef'[site]}.org,{price}.5,red shoes,phone,{7 + hour}"
            for i, (y, (site, price, hour)) in enumerate(_labelled_numbers(name, 3, 6))
        )
        write(name, [f"id,{label},site,price,query,device,hour", *lines])


def tickets(name):
    bodies = {"billing": '"Charged twice, again"', "delivery": "No parcel yet", "login": "My password fails"}
    lines = [f"{topic},{body}" for topic, body in bodies.items()]
    write(name, ["topic,body", *lines * 20])


def histories(name, count):
    """Users click on the items that they saw before, and the even ones buy those. Returns both labels."""
    random = np.random.default_rng(count)
    users, seen = random.integers(10, size=count), random.integers(20, size=(count, 3))
    items = np.where(random.random(count) < 0.5, seen[:, 0], random.integers(20, size=count))
    clicks = (seen == items[:, None]).any(axis=1)
    purchases = clicks & (users % 2 == 0)
    lists = ("|".join(f"i{x}" for x in random.permutation(row)) for row in seen)
    lines = map("u{},i{},{},{:d},{:d}".format, users, items, lists, clicks.tolist(), purchases.tolist())
    write(name, ["user,item,history,click,purchase", *lines])
    return clicks, purchases


def labelled_vectors(name):
    write(name, (f"{y} " + " ".join(map(str, row)) for y, row in _labelled_numbers(name, 3, 10)))


def mnist(folder):
    """Returns the images and their labels, which are in three classes."""
    images = np.random.default_rng(0).integers(256, size=(30, 28, 28), dtype=np.uint8)
    labels = np.arange(30, dtype=np.uint8) % 3
    Path(folder).mkdir()
    for part in ("train", "t10k"):
        for kind, values in (("images", images), ("labels", labels)):
            header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
            path = Path(folder, f"{part}-{kind}-idx{values.ndim}-ubyte.gz")
            path.write_bytes(gzip.compress(header + values.tobytes()))
    return images, labels
