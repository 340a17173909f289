"""An RBM's cost layer, as both front ends build it. `nn/layers/rbm.py` explains its inputs."""

from dataclasses import replace

from paddle_lite.job import Init, Job, Layer, LayerInput, Parameter
from paddle_lite.optim import Momentum


def rbm_inputs(hidden: Layer, visible_bias: str | None) -> tuple[LayerInput, ...]:
    (source,) = hidden.inputs
    return (
        LayerInput(hidden.name, source.parameter, source.projection),
        LayerInput(source.layer, visible_bias),
        LayerInput(hidden.name, hidden.bias),
    )


def with_chains(job: Job, rbm: str) -> Job:
    """Makes that layer's contrastive divergence persistent, with a chain for each sample of a batch."""
    layers = {layer.name: layer for layer in job.layers}
    hidden = layers[layers[rbm].inputs[0].layer]
    name = f"_{layers[rbm].inputs[0].parameter}.chains"
    chains = Parameter(name, job.batch_size, hidden.size, Init(), Momentum(learning_rate=1))
    layers[rbm] = replace(layers[rbm], inputs=(*layers[rbm].inputs, LayerInput(hidden.name, name)))
    return replace(job, layers=tuple(layers.values()), parameters=(*job.parameters, chains))
