"""Hand-built networks, with a NumPy stand-in for the parameter store."""

from itertools import pairwise

import numpy as np

from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.job import Init, Job, Keyed, Layer, LayerInput, Parameter
from paddle_lite.nn.network import Network
from paddle_lite.optim import Adam


def starts_of(lengths):
    return np.cumsum([0, *lengths], dtype=np.int64)


def bag_matrix(bags, rows):
    """The dense matrix whose product with a table is the lookup."""
    matrix = np.zeros((len(bags), rows))
    offsets = np.arange(len(bags) + 1) if bags.offsets is None else bags.offsets
    for bag, (start, stop) in enumerate(pairwise(offsets)):
        for position in range(start, stop):
            assert 0 <= bags.ids[position] < rows
            matrix[bag, bags.ids[position]] += 1 if bags.weights is None else bags.weights[position]
    return matrix


class Model:
    """Collects layers, their weights and one batch. The output is the last layer."""

    device = "cpu"  # the `each_device` fixture sets it

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.layers, self.parameters, self.evaluators = [], [], []
        self.types, self.slots, self.weights = {}, {}, {}
        self.samples = 0

    def data(self, name, kind, dim, slot, samples):
        depth = (slot.starts is not None) + (slot.sub_starts is not None)
        self.layers.append(Layer(name, "data", dim))
        self.types[name], self.slots[name], self.samples = SlotType(kind, dim, depth), slot, samples

    def dense(self, name, values, **sequences):
        values = np.ascontiguousarray(values, np.float32)
        samples = len(sequences["starts"]) - 1 if sequences else len(values)
        self.data(name, "dense", values.shape[1], Slot(values, **sequences), samples)
        return values.astype(np.float64)

    def ids(self, name, ids, dim, **sequences):
        samples = len(sequences["starts"]) - 1 if sequences else len(ids)
        self.data(name, "index", dim, Slot(ids=np.array(ids, np.int64), **sequences), samples)

    def sparse(self, name, matrix, **sequences):
        rows, ids = np.nonzero(matrix)
        values = None if np.isin(matrix, (0, 1)).all() else matrix[rows, ids].astype(np.float32)
        slot = Slot(values, ids.copy(), starts_of(np.count_nonzero(matrix, axis=1)), **sequences)
        samples = len(sequences["starts"]) - 1 if sequences else len(matrix)
        self.data(name, "sparse_float", matrix.shape[1], slot, samples)

    def keys(self, name, slot):
        samples = len(slot.offsets if slot.starts is None else slot.starts) - 1
        self.data(name, "sparse_float", 0, slot, samples)

    def weight(self, name, rows, width, *, values=None, static=False, keyed=False):
        """Its rows are strided and read-only, as a store's are. A keyed one has the keys below `rows`."""
        optimizer, limits = None if static else Adam(), Keyed() if keyed else None
        self.parameters.append(Parameter(name, 0 if keyed else rows, width, Init(), optimizer, keyed=limits))
        weight = np.full((rows, width + 3), np.nan, np.float32)[:, :width]
        weight[:] = self.random.normal(0, 0.5, (rows, width)) if values is None else values
        weight.flags.writeable = False
        self.weights[name] = weight
        return name

    def layer(self, name, kind, size, *inputs, **settings):
        sources = tuple(LayerInput(each) if isinstance(each, str) else each for each in inputs)
        self.layers.append(Layer(name, kind, size, sources, **settings))

    def free(self, name, values, *, sequences=None, **settings):
        """A layer whose linear part is a parameter of the same name, so that its gradient shows."""
        rows, width = np.shape(values)
        self.ids(f"{name} rows", range(rows), rows, **sequences or {})
        source = LayerInput(f"{name} rows", self.weight(name, rows, width, values=values))
        self.layer(name, "fc", width, source, **settings)

    def job(self):
        return Job(
            tuple(self.layers),
            tuple(self.parameters),
            tuple(self.types),
            (self.layers[-1].name,),
            self.samples,
            tuple(self.evaluators),
        )

    def run(self, *, threads=1, seed=1, training=True, step=1, first_sample=0):
        self.network = Network(self.job(), self.types, threads=threads, seed=seed, device=self.device)
        batch = Batch(self.slots, self.samples)
        self.reads = [
            (name, bag_matrix(bags, len(self.weights[name]))) for name, bags in self.network.lookups(batch)
        ]
        pooled = [(matrix @ self.weights[name]).astype(np.float32) for name, matrix in self.reads]
        weights = {name: value for name, value in self.weights.items() if name not in self.network.tables}
        return self.network.forward(
            batch, weights, pooled, training=training, step=step, first_sample=first_sample
        )

    def gradients(self, run):
        d_pooled, gradients = run.backward()
        for gradient in [*d_pooled, *gradients.values()]:
            assert gradient is None or (gradient.dtype == np.float32 and gradient.flags.c_contiguous)
        for (name, matrix), gradient in zip(self.reads, d_pooled, strict=True):
            if gradient is not None:
                gradients[name] = gradients.get(name, 0) + matrix.T @ gradient
        return gradients

    def check(self, reference):
        """Compares the last layer with `reference(weights)`, and each gradient with finite differences."""
        weights = {name: value.astype(np.float64) for name, value in self.weights.items()}
        last, expected = self.layers[-1], reference(weights)
        mixture = np.full(expected.shape[1], last.options.get("coeff", 1.0))
        if last.name != "cost":
            mixture = self.random.normal(size=last.size)
            self.weight("mixture", last.size, 1, values=mixture[:, None], static=True)
            self.layer("mixed down", "fc", 1, LayerInput(last.name, "mixture"))
            self.layer("cost", "sum_cost", 1, "mixed down")
        run = self.run()
        np.testing.assert_allclose(run.values(last.name), expected, rtol=2e-5, atol=2e-6)
        gradients = self.gradients(run)
        assert set(gradients) == {each.name for each in self.parameters if each.optimizer}
        for name, gradient in gradients.items():
            numeric = np.empty(weights[name].shape)
            for index, value in np.ndenumerate(weights[name].copy()):
                weights[name][index] = value + 1e-6
                above = reference(weights)
                weights[name][index] = value - 1e-6
                numeric[index] = ((above - reference(weights)) @ mixture).sum() / 2e-6
                weights[name][index] = value
            np.testing.assert_allclose(gradient, numeric, rtol=2e-4, atol=2e-5, err_msg=name, strict=False)
            assert gradient.shape == numeric.shape
        return run
