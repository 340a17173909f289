"""The opt-in settings under which training does not give the dense result."""

from collections.abc import Collection, Sequence

from paddle_lite.job import Keyed, Parameter
from paddle_lite.log import Log

_MOST_NAMED = 8


def departures(parameter: Parameter, tables: Collection[str]) -> str:
    """Lists the parameter's departures as a config writes them. It is empty if there are none."""
    optimizer, found = parameter.optimizer, []
    if optimizer and optimizer.lazy_mode and parameter.name in tables:  # no row of a dense one is ever idle
        found.append("lazy_mode")
    if parameter.dtype != "float32":
        found.append(f"dtype={parameter.dtype}")
    if (state_dtype := getattr(optimizer, "state_dtype", "float32")) != "float32":
        found.append(f"state_dtype={state_dtype}")
    if optimizer and optimizer.average:
        found.append(f"average_window={optimizer.average.window:g}")
    if parameter.keyed:
        limits = vars(parameter.keyed).items()
        found += [f"{name}={limit}" for name, limit in limits if limit != getattr(Keyed, name)]
    return ", ".join(found)


def log_departures(parameters: Sequence[Parameter], tables: Collection[str], log: Log) -> None:
    """Writes one line for each combination of settings, with the parameters that have it."""
    by_settings: dict[str, list[str]] = {}
    for parameter in parameters:
        if settings := departures(parameter, tables):
            by_settings.setdefault(settings, []).append(parameter.name)
    for settings, names in by_settings.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        log.info(f"Departs from the dense result: {settings} in {', '.join(names[:_MOST_NAMED])}{more}")
