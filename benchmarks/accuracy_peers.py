"""Peers for time_to_accuracy.py. Each yields its seconds so far and its test figure, as it trains for longer.

Their seconds cover reading the training file and training, but not starting Python or importing.
"""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import torch
from accuracy_data import read_criteo
from sklearn import metrics
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

WIDTH, MOST_EPOCHS, PATIENCE = 32, 40, 4


class TorchClicks(torch.nn.Module):
    """FM, DeepFM or DCN-V2 of our sizes. With two fields, FM is matrix factorisation."""

    def __init__(self, model, rows, fields, mean):
        super().__init__()
        self.model, size, linear = model, fields * WIDTH, torch.nn.Linear
        self.weights, self.vectors = torch.nn.Embedding(rows, 1), torch.nn.Embedding(rows, WIDTH)
        torch.nn.init.zeros_(self.weights.weight)
        torch.nn.init.normal_(self.vectors.weight, std=0.01)
        self.bias = torch.nn.Parameter(torch.tensor(mean))
        hidden = [(linear(*x), torch.nn.ReLU(), torch.nn.Dropout(0.3)) for x in ((size, 128), (128, 64))]
        self.deep = torch.nn.Sequential(*hidden[0], *hidden[1], linear(64, 1))
        self.gates = torch.nn.ModuleList(
            torch.nn.Sequential(linear(size, 32), linear(32, size)) for _ in "12"
        )
        self.after_gates = linear(size, 1)

    def forward(self, rows):
        vectors, out = self.vectors(rows), self.weights(rows).sum((1, 2)) + self.bias
        crossed = first = vectors.flatten(1)
        if self.model != "dcn":
            out = out + (vectors.sum(1).square().sum(1) - vectors.square().sum((1, 2))) / 2
        if self.model != "fm":
            out = out + self.deep(first).squeeze(1)
        if self.model == "dcn":
            for gate in self.gates:
                crossed = first * gate(crossed) + crossed
            out = out + self.after_gates(crossed).squeeze(1)
        return out


def pytorch(task, train, test):
    """Fused AdamW on dense tables, which at these sizes is faster and better than SparseAdam."""
    began, is_rating = time.perf_counter(), task.metric == "rmse"
    frames = [pd.read_csv(train[0]), pd.read_csv(test)]
    frame, count = pd.concat(frames), len(frames[0])
    y = torch.tensor(frame.pop("rating" if is_rating else "label").to_numpy(np.float32))
    codes = np.column_stack([pd.factorize(frame[name])[0] for name in frame])
    x = torch.from_numpy(codes + np.cumsum([0, *(codes.max(axis=0)[:-1] + 1)]))
    torch.manual_seed(0)
    kind = task.arguments.removeprefix("model=") or "fm"
    model = TorchClicks(kind, int(x.max()) + 1, x.shape[1], float(y[:count].mean()) * is_rating)
    tables = [model.weights.weight, model.vectors.weight]
    others = [each for each in model.parameters() if all(each is not table for table in tables)]
    decay = 0.35 if is_rating else 0.03 if kind == "fm" else 0.1  # FM's are the best of three.
    groups = [{"params": tables, "weight_decay": decay}, {"params": others, "weight_decay": 0}]
    optimizer, functions = torch.optim.AdamW(groups, lr=0.006, fused=True), torch.nn.functional
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.85 if is_rating else 0.95)
    loss = functions.mse_loss if is_rating else functions.binary_cross_entropy_with_logits
    spent, figures = time.perf_counter() - began, []
    while len(figures) < MOST_EPOCHS and (not figures or np.argmax(figures) + PATIENCE >= len(figures)):
        began = time.perf_counter()
        for batch in torch.randperm(count).split(4096 if is_rating else 1024):
            optimizer.zero_grad()
            loss(model.train()(x[batch]), y[batch]).backward()
            optimizer.step()
        schedule.step()
        spent += time.perf_counter() - began
        with torch.no_grad():
            judge = metrics.root_mean_squared_error if is_rating else metrics.roc_auc_score
            figure = judge(y[count:], model.eval()(x[count:]))
        figures.append(-figure if is_rating else figure)
        yield spent, figure


def scikit_learn(task, train, test):
    """Logistic regression on the same buckets and categories, with the penalty that accuracy.py finds."""
    began, vectoriser = time.perf_counter(), DictVectorizer()
    rows, labels = read_criteo(train)
    model = LogisticRegression(C=1 / 30, max_iter=300).fit(vectoriser.fit_transform(rows), labels)
    spent, (rows, labels) = time.perf_counter() - began, read_criteo([test])
    yield spent, metrics.roc_auc_score(labels, model.predict_proba(vectoriser.transform(rows))[:, 1])


def fasttext_lines(task, path):
    if path.suffix == ".csv":
        frame = pd.read_csv(path).rename(columns={"category": "label"})
    else:
        names = ["text", "label", "id"] if task.metric == "f1" else ["label", "text"]
        frame = pd.read_csv(path, sep="\t", quoting=3, names=names, dtype=str, keep_default_na=False)
    # It gets our words, made ready beforehand: lower case, with punctuation and Chinese characters apart.
    texts = (" ".join(re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|\S", x.lower())) for x in frame.text)
    marks = (" ".join(f"__label__{each}" for each in labels.split(",")) for labels in frame.label)
    return list(map("{} {}\n".format, marks, texts))


def fast_text(task, train, test, folder):
    """Word pairs, and ever more passes. Each figure is from a run of its own, with its model saved."""
    for name, path in (("train", train[0]), ("test", test)):
        lines = fasttext_lines(task, path)
        (folder / name).write_text("".join(np.random.default_rng(0).permutation(np.array(lines, object))))
    several, classes = task.metric == "f1", len(set(re.findall(r"__label__\S+", "".join(lines))))
    settings = {"dim": 10 if classes <= 10 else 50, "wordNgrams": 2, "lr": 0.2 if several else 0.5}
    settings |= {"loss": "ova" if several else "softmax", "thread": torch.get_num_threads(), "verbose": 0}
    for epochs in (5, 10, 25, 50):
        # In a process whose memory has been used before, it may stop with NaN.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            yield process.submit(_run_fast_text, folder, several, epoch=epochs, **settings).result()


def _run_fast_text(folder, several, **settings):
    import fasttext

    began = time.perf_counter()
    model = fasttext.train_supervised(str(folder / "train"), **settings)
    model.save_model(str(folder / "peer.bin"))
    spent = time.perf_counter() - began
    _, precision, recall = model.test(str(folder / "test"), *((-1, 0.25) if several else (1,)))
    return spent, 2 * precision * recall / (precision + recall)
