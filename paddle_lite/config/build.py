"""Turns the draft of a config that has run to its end into a Job."""

from collections.abc import Sequence
from dataclasses import replace

from paddle_lite.config.draft import Draft
from paddle_lite.config.graph import input_names, output_names
from paddle_lite.config.key_spaces import check_key_spaces
from paddle_lite.config.linear_weights import linear_weights
from paddle_lite.config.low_level.parameters import KEY_LIMITS, has_chosen_init
from paddle_lite.config.optimizers import SettingsReader, optimizer_of
from paddle_lite.config.sources import resolve_sources
from paddle_lite.errors import ConfigError
from paddle_lite.job import ClusterSettings, Init, Job, Keyed, Parameter
from paddle_lite.nn.layer import parameters_in_roles
from paddle_lite.optim import Ftrl


def build_job(draft: Draft, train_data: Sequence[str], test_data: Sequence[str]) -> Job:
    """Also adds what turned out to have no effect to `draft.ignored`."""
    settings = SettingsReader(draft)
    if settings["batch_size"] is None:
        raise ConfigError(f"{draft.files[0]}: batch_size is not set; add settings(batch_size=...)")
    outputs = output_names(draft)
    inputs = input_names(draft, outputs)
    unused = [name for name, layer in draft.layers.items() if layer.is_data and name not in inputs]
    sources = resolve_sources(draft, train_data, test_data)
    linear = linear_weights(list(draft.layers.values()))
    job = Job(
        layers=tuple(layer for layer in draft.layers.values() if layer.name not in unused),
        parameters=tuple(_parameter(name, draft, settings, name in linear) for name in draft.parameters),
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        batch_size=settings["batch_size"],
        evaluators=tuple(draft.evaluators.values()),
        train_data=sources.get("train"),
        test_data=sources.get("test"),
        cluster=ClusterSettings(
            algorithm=settings["algorithm"],
            batches_per_send=settings["num_batches_per_send_parameter"],
            center_update=settings["center_parameter_update_method"],
            delta_add_rate=settings["delta_add_rate"],
            lagged_discard_ratio=settings["async_lagged_grad_discard_ratio"],
        ),
        num_passes=settings["num_passes"],
        save_dir=settings["save_dir"],
        init_model_path=settings["init_model_path"],
        start_pass=settings["start_pass"],
        findings=draft.findings,
    )
    if limit := settings["gradient_clipping_norm"]:
        job = _with_clip_norm(job, limit)
    check_key_spaces(job, draft)
    draft.ignored += settings.unread()
    draft.ignored += [f"data layer {name} (nothing reads it)" for name in unused]
    draft.ignored += [f"default_{key} (no later parameter takes it)" for key in sorted(draft.unused_defaults)]
    return job


def _with_clip_norm(job: Job, limit: float) -> Job:
    """Moving statistics and sampled states are updated as if by gradients, but have none."""
    states = parameters_in_roles(job.layers, lambda kind: (*kind.statistics, *kind.per_trainer))
    parameters = (
        replace(each, clip_norm=limit) if each.optimizer and each.name not in states else each
        for each in job.parameters
    )
    return replace(job, parameters=tuple(parameters))


def _parameter(name: str, draft: Draft, settings: SettingsReader, is_linear: bool) -> Parameter:
    declared = draft.parameters[name]
    if any(name == file.name for file in draft.files):
        raise ConfigError(
            f"{declared.place}: parameter {name!r} has the name of a config file, "
            "which checkpoints hold a copy of; rename it"
        )
    optimizer = optimizer_of(declared, draft, settings)
    dtype = declared.attributes.get("dtype", "float32")
    limits = {key: value for key, value in declared.attributes.items() if key in KEY_LIMITS}
    keyed = None if declared.rows else Keyed(**limits)
    # FTRL preserves initial values, so L1 gives a sparse model only from a start at 0.
    starts_at_zero = isinstance(optimizer, Ftrl) and is_linear and not has_chosen_init(declared)
    init = Init() if starts_at_zero else declared.init
    return Parameter(name, declared.rows, declared.width, init, optimizer, dtype, keyed)
