"""Refuses a table that is shared by columns whose keys can never meet in it."""

from collections import defaultdict
from itertools import combinations

from paddle_lite.config.draft import Draft
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.job.columns import Columns, Feature, columns_of


def check_key_spaces(job: Job, draft: Draft) -> None:
    """Of two data layers that feed one table, one must have all of the other's key spaces.

    Where each has one of its own, those were most likely meant to be one, unless the config names both.
    """
    declared = {name: columns for name, columns in columns_of(job).items() if columns.role == "keys"}
    feeders: dict[str, dict[Columns, None]] = defaultdict(dict)
    for each in (each for layer in job.layers for each in layer.inputs):
        if each.parameter and each.layer in declared:
            feeders[each.parameter][declared[each.layer]] = None
    for table, layers in feeders.items():
        for one, other in combinations(layers, 2):
            first, second = _apart_from(other, one), _apart_from(one, other)
            if first and second and not (first.space and second.space):
                raise ConfigError(
                    f"{draft.parameters[table].place}: the table {table!r} is fed by the columns "
                    f"{first.column!r} and {second.column!r}, whose equal values have different keys and so "
                    f"share no row; give {second.column!r} space={first.key_space!r}, as in "
                    f"{second.kind}({second.column!r}, space={first.key_space!r}), or name a space for each "
                    "to keep them apart"
                )


def _apart_from(other: Columns, columns: Columns) -> Feature | None:
    """A feature of `columns` whose key space `other` lacks. One that does not name its space comes first."""
    spaces = {feature.key_space for feature in other.simple_features}
    apart = (feature for feature in columns.simple_features if feature.key_space not in spaces)
    return min(apart, key=lambda feature: bool(feature.space), default=None)
