"""Translates what a Scorer computes."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from paddle_lite.errors import ConfigError
from paddle_lite.job.columns import columns_of
from paddle_lite.nn.plan import make_plan
from paddle_lite.serving.jobs import prediction_layers, scoring_job
from paddle_lite.serving.onnx.graph import Graph
from paddle_lite.serving.onnx.inputs import inputs_of
from paddle_lite.serving.onnx.layers import Site, check_types, translate
from paddle_lite.serving.onnx.lookups import Value, data_value
from paddle_lite.serving.onnx.parameters import Parameters
from paddle_lite.serving.saved import SavedModel
from paddle_lite.serving.scorer import Scorer


def write_onnx(saved: SavedModel, layers: Sequence[str], path: Path, description: str) -> None:
    """The graph gives what `Model.predict` does. `description` goes into its metadata."""
    check_types(scoring_job(saved.job, layers or prediction_layers(saved.job)))
    scorer = Scorer(saved, layers, 1)
    job, graph, inputs = scorer.job, Graph(), inputs_of(scorer.job, scorer.slots)
    for each in inputs:
        if graph.input(each.name, each.dtype, each.shape, each.description) != each.name:
            raise ConfigError(f"two inputs would be named {each.name!r}; rename that data layer")
    declared, parameters = columns_of(job), Parameters(graph, saved)
    values: dict[str, Value] = {
        name: data_value(graph, list(own), scorer.slots[name], declared.get(name))
        for name, own in groupby(inputs, lambda each: each.layer)
    }
    for node in make_plan(job, scorer.slots).nodes:
        site = Site(graph, parameters, node.layer, [values[name] for name in node.inputs])
        values[node.layer.name] = translate(site)
    for name in job.outputs:
        if values[name].steps:
            raise ConfigError(f"layer {name!r} gives a sequence, not one row a sample; export another layer")
    scores, width = graph.join([values[name].dense for name in job.outputs], 1), len(scorer.titles)
    if width == 1:  # Of two classes, this is the second.
        graph.save(path, graph.op("Gather", scores, -1, axis=1), ["samples"], {"model": description})
    else:
        graph.save(path, scores, ["samples", width], {"model": description})
