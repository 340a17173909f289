"""Dense training in float64: every row, every step, straight from the formulas."""

from itertools import pairwise

import numpy as np


class DenseReference:
    def __init__(self, values, optimizer):
        self.optimizer = optimizer
        self.w = np.array(values, np.float64)
        self.m, self.a, self.b = (np.zeros_like(self.w) for _ in range(3))
        self.t = 0

    def step(self, g, rate):
        o = self.optimizer
        self.t += 1
        if o.clip:
            g = np.clip(g, -o.clip, o.clip)
        penalty_rate = getattr(self, o.rule)(o, g, rate)
        if penalty_rate is not None:
            self.shrink(penalty_rate * rate)

    def shrink(self, span):
        l1, l2, size = self.optimizer.l1, self.optimizer.l2, np.abs(self.w)
        size = size + (size + l1 / l2) * np.expm1(-span * l2) if l2 else size - span * l1
        self.w = np.sign(self.w) * np.maximum(size, 0)

    def move(self, descent):
        self.m = self.optimizer.momentum * self.m - descent
        self.w = self.w + self.m

    # Each rule returns the r that scales its penalties, or None if it has applied them itself.

    def momentum(self, o, g, rate):
        if not o.l1:
            g = g + o.l2 * self.w
        if o.nesterov:
            before, self.m = self.m, o.momentum * self.m + rate * g
            self.w = self.w - ((1 + o.momentum) * self.m - o.momentum * before)
        else:
            self.move(rate * g)
        return 1 if o.l1 else None

    def adagrad(self, o, g, rate):
        self.a += g**2
        r = 1 / np.sqrt(self.a + o.epsilon)
        self.move(rate * r * g)
        return r * (self.a > 0)

    def rowwise_adagrad(self, o, g, rate):
        self.a += np.mean(g**2, axis=1, keepdims=True)
        r = 1 / (np.sqrt(self.a) + o.epsilon)
        self.w = self.w - rate * r * g
        return r * (self.a > 0)

    def decayed_adagrad(self, o, g, rate):
        self.a = g**2 if self.t == 1 else o.rho * self.a + (1 - o.rho) * g**2
        self.move(rate * g / np.sqrt(self.a + o.epsilon))
        return 1

    def rmsprop(self, o, g, rate):
        self.a = g**2 if self.t == 1 else o.rho * self.a + (1 - o.rho) * g**2
        self.b = o.rho * self.b + (1 - o.rho) * g
        self.move(rate * g / np.sqrt(self.a - self.b**2 + o.epsilon))
        return 1

    def adadelta(self, o, g, rate):
        self.a = o.rho * self.a + (1 - o.rho) * g**2
        r = np.sqrt((self.b + o.epsilon) / (self.a + o.epsilon))
        self.b = o.rho * self.b + (1 - o.rho) * (r * g) ** 2
        self.move(rate * r * g)
        return 1

    def adam(self, o, g, rate):
        self.m = o.beta1 * self.m + (1 - o.beta1) * g
        self.a = o.beta2 * self.a + (1 - o.beta2) * g**2
        correction = np.sqrt(1 - o.beta2**self.t) / (1 - o.beta1**self.t)
        self.w = self.w - rate * correction * self.m / (np.sqrt(self.a) + o.epsilon)
        return 1

    def adamax(self, o, g, rate):
        self.m = o.beta1 * self.m + (1 - o.beta1) * g
        self.a = np.maximum(o.beta2 * self.a, np.abs(g))
        ratio = np.divide(self.m, self.a, out=np.zeros_like(self.m), where=self.a > 0)
        self.w = self.w - rate / (1 - o.beta1**self.t) * ratio
        return 1

    def ftrl(self, o, g, rate):
        if self.t == 1:
            self.a = -self.w * (1 / rate + o.l2) - o.l1 * np.sign(self.w)
        self.a = self.a + g - self.w * (np.sqrt(self.b + g**2) - np.sqrt(self.b)) / rate
        self.b += g**2
        weight = (o.l1 * np.sign(self.a) - self.a) / ((1 + np.sqrt(self.b)) / rate + o.l2)
        self.w = np.where(np.abs(self.a) <= o.l1, 0, weight)


def pooled(values, ids, offsets, weights=None):
    rows = values[ids] * (1 if weights is None else np.asarray(weights, np.float64)[:, None])
    return np.array([rows[start:stop].sum(axis=0) for start, stop in pairwise(offsets)])


def dense_gradient(height, ids, offsets, d_pooled, weights=None):
    by_id = np.repeat(np.asarray(d_pooled, np.float64), np.diff(offsets), axis=0)
    gradient = np.zeros((height, by_id.shape[1]))
    np.add.at(gradient, ids, by_id * (1 if weights is None else np.asarray(weights, np.float64)[:, None]))
    return gradient
