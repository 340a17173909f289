"""Combines the job's settings with each parameter's attributes into that parameter's Optimizer."""

from dataclasses import fields
from typing import Any

from paddle_lite.config.draft import DeclaredParameter, Draft, blaming
from paddle_lite.config.low_level.settings import MOMENTUM_FORMS, SETTINGS
from paddle_lite.optim import OPTIMIZERS, Adam, ModelAverage, Momentum, Optimizer, Schedule
from paddle_lite.optim.ranges import check_fraction, check_positive

# Optimizer fields, and the settings and the parameter attributes that fill them.
_SETTINGS = {
    "learning_rate": "learning_rate",
    "lazy_mode": "lazy_mode",
    "rho": "ada_rou",
    "beta1": "adam_beta1",
    "beta2": "adam_beta2",
    "epsilon": "ada_epsilon",
    "state_dtype": "state_dtype",
}
_ATTRIBUTES = {
    "rate_scale": "learning_rate",
    "momentum": "momentum",
    "l1": "decay_rate_l1",
    "l2": "decay_rate",
    "clip": "gradient_clipping_threshold",
}
_RANGES = {"rho": check_fraction, "beta1": check_fraction, "beta2": check_fraction, "epsilon": check_positive}


class SettingsReader:
    """Gives each setting or its default, and remembers which were asked for: the others had no effect."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return self._draft.settings.get(key, SETTINGS[key][1])

    def place(self, key: str) -> str:
        return self._draft.places.get(key, str(self._draft.files[0]))

    def unread(self) -> list[str]:
        return [key for key in self._draft.settings if key not in self._read]


def optimizer_of(parameter: DeclaredParameter, draft: Draft, settings: SettingsReader) -> Optimizer | None:
    """Returns None for a static parameter. Its own optimizer, if it has one, replaces the job's."""
    attributes = draft.model_defaults | parameter.attributes
    if "moving_fraction" in attributes:  # see nn/layers/batch_norm.py
        return Momentum(learning_rate=1 - attributes["moving_fraction"])
    if attributes.get("is_static"):
        return None
    own_settings: dict[str, Any] = {}
    if own := attributes.get("optimizer"):
        own_settings = own.settings
        # The job's momentum belongs to the job's rule.
        attributes["momentum"] = parameter.attributes.get("momentum", own.momentum or 0.0)

    method = own_settings.get("learning_method") or settings["learning_method"]
    kind = Momentum if method in MOMENTUM_FORMS else OPTIMIZERS[method]
    taken = {field.name for field in fields(kind)}
    values: dict[str, Any] = dict(MOMENTUM_FORMS.get(method, {}))
    for field, key in (_SETTINGS | ({"epsilon": "adam_epsilon"} if kind is Adam else {})).items():
        if field in taken:
            values[field] = own_settings[key] if key in own_settings else settings[key]
            if field in _RANGES:
                with blaming(parameter.place if key in own_settings else settings.place(key)):
                    _RANGES[field](key, values[field])
    for field, key in _ATTRIBUTES.items():
        if field in taken and key in attributes:
            values[field] = attributes[key]
        elif attributes.get(key):
            draft.ignored.append(f"{key} ({method} does not read it)")
    schedule, average = _schedule(settings), _average(settings)
    with blaming(parameter.place):
        return kind(schedule=schedule, average=average, **values)


def _schedule(settings: SettingsReader) -> Schedule:
    kind = settings["learning_rate_schedule"]
    with blaming(settings.place("learning_rate_schedule")):
        if kind == "constant":
            return Schedule()
        if kind.endswith("manual"):
            return Schedule(kind, stages=settings["learning_rate_args"])
        a, b = settings["learning_rate_decay_a"], settings["learning_rate_decay_b"]
        return Schedule() if (kind, a, b) == ("poly", 0, 0) else Schedule(kind, a, b)


def _average(settings: SettingsReader) -> ModelAverage | None:
    window = settings["average_window"]
    with blaming(settings.place("average_window")):
        return ModelAverage(window, settings["max_average_window"]) if window else None
