"""The CRF against the enumeration of all paths, and the chunk evaluator against chunks read off by eye."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp
from support.networks import Model, starts_of

from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Evaluator, LayerInput
from paddle_lite.nn.evaluators import Evaluation

LENGTHS = [3, 0, 1, 4, 2]


def path_score(x, weight, path):
    moves = sum(weight[2 + before, after] for before, after in pairwise(path))
    return weight[0, path[0]] + x[range(len(x)), path].sum() + moves + weight[1, path[-1]]


def all_scores(x, weight):
    paths = list(product(range(x.shape[1]), repeat=len(x)))
    return paths, [path_score(x, weight, list(path)) for path in paths]


def chain(lengths, tags, *, x_scale=1, weight_scale=1):
    """A model with the scores "x", the weight "w" and the labels "y"."""
    model, starts = Model(), starts_of(lengths)
    model.free("x", model.random.normal(0, x_scale, (starts[-1], tags)), sequences={"starts": starts})
    labels = model.random.integers(tags, size=starts[-1])
    model.ids("y", labels, tags, starts=starts)
    model.weight("w", tags + 2, tags, values=model.random.normal(0, weight_scale, (tags + 2, tags)))
    return model, [slice(*each) for each in pairwise(starts)], labels


def enumerated_costs(w, sequences, labels):
    costs = [
        logsumexp(all_scores(w["x"][s], w["w"])[1]) - path_score(w["x"][s], w["w"], labels[s])
        if labels[s].size
        else 0
        for s in sequences
    ]
    return np.array(costs)[:, None]


@pytest.mark.parametrize("scales", [(1, 1), (60, 1), (60, 60)], ids=["small", "wide scores", "wide weight"])
@pytest.mark.usefixtures("each_device")
def test_cost_and_gradients(scales):
    model, sequences, labels = chain(LENGTHS, 3, x_scale=scales[0], weight_scale=scales[1])
    importance = model.dense("importance", model.random.uniform(0.5, 2, (len(LENGTHS), 1)))
    model.layer("cost", "crf", 1, LayerInput("x", "w"), "y", "importance", options={"coeff": 0.5})
    model.check(lambda w: importance * enumerated_costs(w, sequences, labels))


def test_a_forbidden_move_is_never_taken():
    model, sequences, labels = chain([4, 3], 2)
    model.weights["w"] = np.array([[0, 0], [0, 0], [0, -1e4], [0.5, 0]], np.float32)
    labels[:] = model.slots["y"].ids[:] = [1, 1, 0, 0, 1, 0, 0]
    model.layer("cost", "crf", 1, LayerInput("x", "w"), "y")
    model.check(lambda w: enumerated_costs(w, sequences, labels))


@pytest.mark.parametrize("tags", [16, 37])
@pytest.mark.parametrize("threads", [1, 3])
def test_many_tags_and_long_sequences(tags, threads):
    model, sequences, labels = chain([300, *np.random.default_rng(1).integers(1, 60, 50)], tags, x_scale=3)
    model.layer("cost", "crf", 1, LayerInput("x", "w"), "y")

    def costs(w):
        for s in sequences:
            alpha = w["w"][0] + w["x"][s][0]
            for x in w["x"][s][1:]:
                alpha = np.logaddexp.reduce(alpha[:, None] + w["w"][2:]) + x
            yield logsumexp(alpha + w["w"][1]) - path_score(w["x"][s], w["w"], labels[s])

    weights = {name: value.astype(np.float64) for name, value in model.weights.items()}
    run = model.run(threads=threads)
    np.testing.assert_allclose(run.values("cost")[:, 0], list(costs(weights)), rtol=1e-6)
    for name, gradient in model.gradients(run).items():
        nudge = 1e-5 * model.random.normal(size=gradient.shape)
        above, below = (sum(costs(weights | {name: weights[name] + each})) for each in (nudge, -nudge))
        assert (gradient * nudge).sum() == pytest.approx((above - below) / 2, rel=1e-3)


@pytest.mark.parametrize(("lengths", "tags"), [(LENGTHS, 4), ([2, 3], 17)])
@pytest.mark.usefixtures("each_device")
def test_decoding_finds_the_best_of_all_paths(lengths, tags):
    model, sequences, labels = chain(lengths, tags)
    model.layer("path", "crf_decoding", 1, LayerInput("x", "w"))
    model.layer("errors", "crf_decoding", 1, LayerInput("x", "w"), "y")
    found = [all_scores(model.weights["x"][s], model.weights["w"]) for s in sequences if labels[s].size]
    best = [tag for paths, scores in found for tag in paths[np.argmax(scores)]]
    run = model.run()
    assert run.values("path").tolist() == best
    assert run.values("errors")[:, 0].tolist() == (labels != best).tolist()


def test_bad_labels_are_refused():
    model, _, _ = chain([2], 3)
    model.layer("cost", "crf", 1, LayerInput("x", "w"), "y")
    model.slots["y"].ids[1] = -1
    with pytest.raises(DataError, match="the label -1 is outside"):
        model.run()
    model.ids("y", [0], 3)
    with pytest.raises(ConfigError, match="needs a sequence of ids in 'y'"):
        model.run()


def chunk_results(scheme, predicted, true, **options):
    """Each string is sequences of one-digit tags, with two types of chunk."""
    model, starts = Model(), starts_of(map(len, true.split()))
    predicted, true = ([int(tag) for tag in each.replace(" ", "")] for each in (predicted, true))
    model.dense("x", np.eye(10)[predicted], starts=starts)
    model.ids("y", true, 10, starts=starts)
    model.layer("tags", "crf_decoding", 1, LayerInput("x", model.weight("w", 12, 10, values=0)), "y")
    options |= {"chunk_scheme": scheme, "num_chunk_types": 2}
    model.evaluators.append(Evaluator("f1", "chunk", ("tags", "y"), options))
    evaluation = Evaluation(model.job())
    evaluation.add(model.run())
    return list(evaluation.results().values())


@pytest.mark.parametrize(
    ("scheme", "predicted", "true", "counts"),
    [
        ("IOB", "0114 23", "0114 23", [2, 2, 2]),
        ("IOB", "0104 33", "0114 23", [2, 3, 1]),  # An inside tag may begin a chunk.
        ("IOB", "01 11", "01 01", [2, 2, 2]),  # No chunk crosses sequences.
        ("IOB", "0135", "0114", [1, 2, 0]),  # A predicted tag past the last is outside.
        ("IOE", "0101 423", "0001 423", [2, 3, 1]),
        ("IOBES", "012378 46", "012338 46", [4, 4, 3]),
        ("plain", "001120", "001220", [3, 3, 2]),
    ],
)
def test_chunks(scheme, predicted, true, counts):
    assert chunk_results(scheme, predicted, true) == [2 * counts[2] / (counts[0] + counts[1]), *counts]


def test_excluded_chunks_and_unknown_tags():
    assert chunk_results("IOB", "0104 23", "0114 23", excluded_chunk_types=[0]) == [1, 1, 1, 1]
    with pytest.raises(DataError, match="the label 5 is not among the tags 0 to 4"):
        chunk_results("IOB", "01", "05")
