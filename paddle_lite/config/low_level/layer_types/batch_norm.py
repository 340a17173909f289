"""Batch normalisation."""

from paddle_lite.config.draft import current
from paddle_lite.config.low_level.images import Image
from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.config.low_level.parameters import declare_statistic
from paddle_lite.errors import ConfigError
from paddle_lite.job import LayerInput, checks


@layer_type("batch_norm", "cudnn_batch_norm", inputs=(1, 1), bias=True, takes_images=True)
def batch_norm(
    layer: Declaration,
    use_global_stats: bool = True,
    moving_average_fraction: float = 0.9,
    batch_norm_type: str = "batch_norm",
) -> SizeAndOptions:
    source, geometry = layer.inputs[0].layer, layer.inputs[0].geometry or Image()
    if not isinstance(geometry, Image):
        raise ConfigError("its input must be Input(..., image=Image(channels))")
    checks.one_of("batch_norm_type", batch_norm_type, ("batch_norm", "cudnn_batch_norm"))
    if (fraction := checks.non_negative("moving_average_fraction", moving_average_fraction)) > 1:
        raise ConfigError(f"moving_average_fraction must be from 0 to 1, not {fraction}")
    image = current().images.get(source.name)
    channels = checks.whole("the number of channels", geometry.channels or (image or [source.size])[0])
    if source.size % channels:
        raise ConfigError(f"the {source.size} values of {source.name!r} are not {channels} channel(s)")
    if image:
        current().images[layer.name] = image
    layer.type, layer.bias_size = "batch_norm", channels
    layer.connections[0] = LayerInput(source.name, layer.weight(0, 1, channels))
    for index in (1, 2):
        statistic = declare_statistic(f"_{layer.name}.w{index}", channels, fraction)
        layer.further_inputs.append(LayerInput(source.name, statistic))
    return source.size, {"use_global_stats": checks.boolean("use_global_stats", use_global_stats)}
