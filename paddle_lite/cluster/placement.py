"""Which servers hold which parameter."""

from collections.abc import Collection, Mapping, Sequence

from paddle_lite.cluster.protocol import MAX_MESSAGE_BYTES
from paddle_lite.errors import ConfigError
from paddle_lite.job import Parameter
from paddle_lite.machine import format_bytes
from paddle_lite.tables.shards import Shard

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


def check_dense_size(dense: Sequence[Parameter], homes: Mapping[str, list[int]]) -> None:
    """A server's part of all the dense parameters travels in one message."""
    parts: dict[int, dict[str, int]] = {}
    for parameter in dense:
        servers = homes[parameter.name]
        size = 4 * parameter.width * Shard(0, len(servers)).height(parameter.rows)
        for server in servers:
            parts.setdefault(server, {})[parameter.name] = size
    for server, sizes in parts.items():
        if (total := sum(sizes.values())) > MAX_MESSAGE_BYTES:
            raise ConfigError(
                f"server {server} would hold {format_bytes(total)} of dense parameters, but a message "
                f"carries {format_bytes(MAX_MESSAGE_BYTES)}; use more servers, or make "
                f"{max(sizes, key=sizes.__getitem__)!r} smaller"
            )
