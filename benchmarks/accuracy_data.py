"""How each public data set is split, and its scikit-learn baseline."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import metrics
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge


def read_lines(path):
    with gzip.open(path) as file:
        return [line.rstrip(b"\n") for line in file]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(b"\n".join(lines) + b"\n", compresslevel=1))
    return path


def last_fifth(count):
    return np.arange(count) >= count * 4 // 5


def random_fifth(count):
    return np.random.default_rng(0).permutation(last_fifth(count))


@dataclass(frozen=True)
class DataSet:
    train: tuple[str, ...]
    test: tuple[str, ...] | Callable  # files, or a function from a count of lines to a mask of the test lines
    read: Callable  # from files to what `baseline` takes
    baseline: Callable  # from training data, test data and a strength of penalty to figures
    header: bool = False

    def files(self, data, folder, validation=False):
        """The training and test files. With `validation`, both are parts of the training data."""
        train = [data / name for name in self.train]
        if callable(self.test):
            train, test = self._split(train, self.test, folder)
        else:
            test = [data / name for name in self.test]
        if not validation:
            return train, test
        return self._split(
            train, random_fifth if self.test is random_fifth else last_fifth, folder / "validation"
        )

    def _split(self, paths, held_out, folder):
        train, test = [], []
        for path in paths:
            lines = read_lines(path)
            header, lines = lines[: self.header], np.array(lines[self.header :], object)
            mask = held_out(len(lines))
            train.append(write_lines(folder / "train" / path.name, [*header, *lines[~mask]]))
            test.append(write_lines(folder / "test" / path.name, [*header, *lines[mask]]))
        return train, test


def rows_of(paths, separator):
    return [line.decode().split(separator) for path in paths for line in read_lines(path)]


def bucket(text, per_doubling):
    return text and str(np.sign(float(text)) * np.floor(per_doubling * np.log2(1 + abs(float(text)))))


def categories(values):
    return {str(column): value for column, value in enumerate(values)}


def read_criteo(paths):
    rows = [
        row
        for path in paths
        for row in rows_of([path], "," if ".csv" in path.name else "\t")
        if row[0] != "_1"
    ]
    return [categories([*(bucket(x, 2) for x in row[1:14]), *row[14:]]) for row in rows], [
        row[0] for row in rows
    ]


def read_avazu(paths):
    rows = rows_of(paths, ",")[1:]
    return [categories(row[3:]) for row in rows], [row[1] for row in rows]


def read_access(paths):
    rows = rows_of(paths, ",")[1:]
    return [categories(row[1:]) for row in rows], [row[0] for row in rows]


def read_adult(paths):
    rows = [row for row in rows_of(paths, ", ") if len(row) == 15]
    values = [
        [*(bucket(row[i], 8) for i in (0, 10, 11, 12)), row[1], row[3], *row[5:10], row[13]] for row in rows
    ]
    return list(map(categories, values)), [row[14].rstrip(".") for row in rows]


def read_ratings(paths):
    rows = rows_of(paths, "::")
    return [categories(row[:2]) for row in rows], [float(row[2]) for row in rows]


def read_messages(paths):
    rows = rows_of(paths, "\t")
    return [row[1] for row in rows], [row[0] for row in rows]


def read_characters(paths):
    """For text without spaces. Each character becomes a word, doubled because TF-IDF drops shorter words."""
    texts, labels = read_messages(paths)
    return [" ".join(2 * character for character in text) for text in texts], labels


def read_sentences(paths):
    rows = [(line.decode(), path.name) for path in paths for line in read_lines(path)]
    return [text for text, _ in rows], [label for _, label in rows]


def read_sparse(paths):
    """libsvm or libffm, with repeated indices summed."""
    samples, labels = [], []
    for label, *entries in (row[0].split() for row in rows_of(paths, "#")):
        sample = {}
        for *_, index, value in (entry.split(":") for entry in entries if not entry.startswith("qid")):
            sample[index] = sample.get(index, 0) + float(value)
        samples.append(sample)
        labels.append(float(label))
    return samples, labels


def vectorised(train, test):
    is_text = isinstance(train[0], str)
    vectoriser = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True) if is_text else DictVectorizer()
    return vectoriser.fit_transform(train), vectoriser.transform(test)


def logistic_regression(train, test, penalty):
    x, x_test = vectorised(train[0], test[0])
    model = LogisticRegression(C=1 / penalty, max_iter=300).fit(x, train[1])
    p = model.predict_proba(x_test)
    figures = {
        "accuracy": model.score(x_test, test[1]),
        "log loss": metrics.log_loss(test[1], p, labels=model.classes_),
    }
    return figures | ({"AUC": metrics.roc_auc_score(test[1], p[:, 1])} if p.shape[1] == 2 else {})


def ridge_regression(train, test, penalty):
    x, x_test = vectorised(train[0], test[0])
    return {"RMSE": metrics.root_mean_squared_error(test[1], Ridge(penalty).fit(x, train[1]).predict(x_test))}


DATA_SETS = {
    "a9a": DataSet(("a9a/a9a.gz",), ("a9a/a9a.t.gz",), read_sparse, logistic_regression),
    "news20": DataSet(
        ("news20/news20.libsvm.gz",),
        lambda count: np.arange(count) >= 12_000,
        read_sparse,
        logistic_regression,
    ),
    "criteo": DataSet(
        ("criteo/head-10k.tsv.gz", "criteo/sample-a-5k.tsv.gz"),
        ("criteo/sample-b-5k.csv.gz",),
        read_criteo,
        logistic_regression,
    ),
    "avazu": DataSet(("avazu/head-10k.csv.gz",), last_fifth, read_avazu, logistic_regression, header=True),
    "adult": DataSet(("adult/adult.data.gz",), ("adult/adult.test.gz",), read_adult, logistic_regression),
    "amazon-access": DataSet(
        ("amazon-access/train.csv.gz",), last_fifth, read_access, logistic_regression, header=True
    ),
    "movietweetings": DataSet(
        ("movietweetings/ratings.dat.gz",), random_fifth, read_ratings, ridge_regression
    ),
    "sms-spam": DataSet(("sms-spam/SMSSpamCollection.gz",), last_fifth, read_messages, logistic_regression),
    "sentence-polarity": DataSet(
        ("sentence-polarity/rt-polarity.neg.gz", "sentence-polarity/rt-polarity.pos.gz"),
        random_fifth,
        read_sentences,
        logistic_regression,
    ),
    "ag-news": DataSet(
        ("ag-news/train-20k.tsv.gz",), ("ag-news/test.tsv.gz",), read_messages, logistic_regression
    ),
    "thucnews": DataSet(
        ("thucnews/train.tsv.gz",), ("thucnews/test.tsv.gz",), read_characters, logistic_regression
    ),
    "letor": DataSet(("formats/letor-qid-comments.svmlight.gz",), last_fifth, read_sparse, ridge_regression),
    "qid-unsorted": DataSet(("formats/qid-unsorted.libsvm.gz",), last_fifth, read_sparse, ridge_regression),
    "criteo-libffm": DataSet(
        ("formats/criteo-small.libffm.gz",), last_fifth, read_sparse, logistic_regression
    ),
}
