"""Optimizers and batches that the table tests share."""

import numpy as np

import paddle_lite as pl

OPTIMIZERS = {
    "sgd": pl.Momentum(learning_rate=0.01),
    "momentum": pl.Momentum(learning_rate=0.003, momentum=0.9),
    "nesterov": pl.Momentum(learning_rate=0.003, momentum=0.9, nesterov=True),
    "adagrad": pl.Adagrad(learning_rate=0.05),
    "adagrad-momentum": pl.Adagrad(learning_rate=0.02, momentum=0.8),
    "rowwise_adagrad": pl.RowWiseAdagrad(learning_rate=0.05),
    "decayed_adagrad": pl.DecayedAdagrad(learning_rate=0.01),
    "decayed_adagrad-momentum": pl.DecayedAdagrad(learning_rate=0.003, momentum=0.7),
    "rmsprop": pl.RMSProp(learning_rate=0.01),
    "rmsprop-momentum": pl.RMSProp(learning_rate=0.003, momentum=0.7),
    "adadelta": pl.AdaDelta(learning_rate=0.5),
    "adadelta-momentum": pl.AdaDelta(learning_rate=0.5, momentum=0.5),
    "adam": pl.Adam(learning_rate=0.005),
    "adam-no-momentum": pl.Adam(learning_rate=0.002, beta1=0),
    "adam-short-memory": pl.Adam(learning_rate=0.005, beta2=0.97, epsilon=1e-3),
    "adam-growing-velocity": pl.Adam(learning_rate=0.0002, beta2=0.8, epsilon=1e-3),
    "adamax": pl.Adamax(learning_rate=0.01),
    "ftrl": pl.Ftrl(learning_rate=0.1),
}


def random_batch(random, rows, width, bags=4, longest=3):
    """Ids whose frequencies fall steeply, so that repeats, short gaps and long gaps all occur."""
    offsets = np.concatenate([[0], np.cumsum(random.integers(0, longest + 1, bags))])
    chances = 1 / np.arange(1, rows + 1) ** 1.7
    ids = random.choice(rows, offsets[-1], p=chances / chances.sum())
    return ids, offsets, random.standard_normal((bags, width)).astype(np.float32)


def idle_step(table):
    table.update([], np.empty((0, table.shape[1])))
