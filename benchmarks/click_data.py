"""Made-up clicks, some with Criteo's shape, written in each program's own format."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import IdStream

# The distinct values of the 26 categorical columns in Criteo's Kaggle data.
CARDINALITIES = [
    *(1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194),
    *(27, 14992, 5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572),
]
COUNT_COLUMNS = 13
HASH_BITS = 22
_CHUNK = 100_000
_HEX = np.frombuffer(b"0123456789abcdef", "S1")


def make_clicks(samples, features, ids_per_sample, skew):
    """Ids that all come from one distribution, and labels that they decide."""
    ids = IdStream(features, skew).draw(samples * ids_per_sample).reshape(samples, ids_per_sample)
    signal = np.random.default_rng(1).standard_normal(features)[ids].sum(axis=1)
    return ids, (signal > np.median(signal)).astype(np.int64)


class ClickLog:
    """Each value is Zipf-distributed and has a hidden weight. A click is drawn from their logistic model."""

    def __init__(self, most_values=None, skew=1.15):
        sizes = [min(size, most_values or size) for size in CARDINALITIES]
        self.random = np.random.default_rng(0)
        self.streams = [IdStream(size, skew, seed) for seed, size in enumerate(sizes, 1)]
        self.starts = np.cumsum([0, *sizes[:-1]])
        self.weights = 0.25 * self.random.standard_normal(sum(sizes), np.float32)
        self.count_weights = self.random.normal(0, 0.1, COUNT_COLUMNS)
        self.usual_logit = self._draw(10_000)[0].mean()

    def _draw(self, lines):
        ids = np.column_stack([stream.draw(lines) for stream in self.streams]) + self.starts
        counts = self.random.lognormal(1.5, 1.5, (lines, COUNT_COLUMNS)).astype(np.int64)
        counts[self.random.random(counts.shape) < 0.2] = -1
        return self.weights[ids].sum(axis=1) + np.log1p(counts.clip(0)) @ self.count_weights, counts, ids

    def draw(self, lines):
        """Labels, a quarter of them 1; counts, with -1 for missing; ids, distinct across columns."""
        logits, counts, ids = self._draw(lines)
        clicks = self.random.logistic(size=lines) < logits - self.usual_logit - 1.4
        return clicks.astype(np.int64), counts, ids

    def write(self, lines, formats):
        """Writes the same samples to each path in its format, and returns their labels."""
        labels = []
        for start in range(0, lines, _CHUNK):
            samples = self.draw(min(_CHUNK, lines - start))
            labels.append(samples[0])
            for path, to_text in formats.items():
                with open(path, "ab" if start else "wb") as file:
                    file.write(to_text(*samples))
        return np.concatenate(labels)


def _texts(numbers):
    return pa.array(np.ascontiguousarray(numbers)).cast(pa.string())


def _scrambled(ids):
    return ids * 2654435761 % 2**32  # one-to-one


def _hex_texts(ids):
    digits = _HEX[_scrambled(ids)[:, None] >> np.arange(28, -1, -4) & 15]
    return pa.array(digits.view("S8").ravel()).cast(pa.string())


def _lines(columns, separator):
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*columns, separator), "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _vw_labels(labels):
    return pa.array(np.where(labels, "1 |", "-1 |"))


def _hashed(ids):
    return np.sort(_scrambled(ids) >> (32 - HASH_BITS), axis=1)


def libsvm(labels, ids):
    return _lines(
        [_texts(labels), *(pc.binary_join_element_wise(_texts(each), "1", ":") for each in ids.T)], " "
    )


def libffm(labels, ids):
    triples = [
        pc.binary_join_element_wise(str(field), _texts(each), "1", ":") for field, each in enumerate(ids.T)
    ]
    return _lines([_texts(labels), *triples], " ")


def hashed_libsvm(labels, counts, ids):
    return libsvm(labels, _hashed(ids))


def hashed_vw(labels, counts, ids):
    return _lines([_vw_labels(labels), *map(_texts, _hashed(ids).T)], " ")


def criteo_tsv(labels, counts, ids):
    numbers = [pc.if_else(pa.array(column < 0), "", _texts(column)) for column in counts.T]
    return _lines([_texts(labels), *numbers, *map(_hex_texts, ids.T)], "\t")


def criteo_vw(labels, counts, ids):
    """The counts come already bucketed, each bucket a short number, which Vowpal Wabbit need not hash."""
    buckets = np.where(counts < 0, 0, 1 + 2 * np.log2(1 + counts.clip(0))).astype(np.int64)
    numbered = buckets + 64 * np.arange(COUNT_COLUMNS)
    return _lines([_vw_labels(labels), *map(_texts, numbered.T), *map(_hex_texts, ids.T)], " ")


def categories_tsv(labels, ids):
    return _lines([_texts(labels), *map(_hex_texts, ids.T)], "\t")


def categories_table(labels, ids):
    return pa.table(
        {"click": labels} | {f"C{number}": _hex_texts(each) for number, each in enumerate(ids.T, 1)}
    )
