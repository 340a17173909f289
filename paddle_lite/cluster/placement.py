"""Which servers hold which parameter."""

from collections.abc import Collection, Sequence

from paddle_lite.job import Parameter

_LARGEST_WHOLE = 2**14  # values in a dense parameter that is not worth splitting


def place(parameters: Sequence[Parameter], tables: Collection[str], servers: int) -> dict[str, list[int]]:
    """Each parameter's servers, in the order of its shards: all of them, or one."""
    homes, loads = {}, [0] * servers
    for parameter in parameters:
        size = parameter.rows * parameter.width
        if parameter.keyed or (
            parameter.rows >= servers and (parameter.name in tables or size > _LARGEST_WHOLE)
        ):
            homes[parameter.name] = list(range(servers))
        else:
            homes[parameter.name] = [lightest := loads.index(min(loads))]
            loads[lightest] += size
    return homes
