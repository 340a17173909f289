"""Where servers listen, and where trainers find them."""

import ipaddress
import socket
from typing import NamedTuple

from paddle_lite.errors import ConfigError
from paddle_lite.training.flags import ClusterFlags

LOOPBACK = "127.0.0.1"
_EVERYWHERE = "0.0.0.0"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def server_addresses(pservers: str, default_port: int) -> list[Address]:
    addresses = []
    for entry in pservers.split(","):
        host, colon, port = entry.strip().partition(":")
        port = port if colon else str(default_port)
        if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise ConfigError(
                f"--pservers takes host or host:port, with a port from 1 to 65535, but holds {entry!r}"
            )
        addresses.append(Address(host, int(port)))
    if len(set(addresses)) < len(addresses):
        raise ConfigError(f"--pservers={pservers} names a server twice; write host:port for each")
    return addresses


def resolve(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot find the host {host!r}: {error}") from None


def is_loopback(place: str) -> bool:
    """`place` is an IPv4 address or an interface's name."""
    try:
        return ipaddress.ip_address(place).is_loopback
    except ValueError:
        return place in ("lo", "lo0")


def listening_places(flags: ClusterFlags) -> list[str]:
    """IPv4 addresses or interface names; ZeroMQ binds either."""
    if flags.host:
        return [resolve(flags.host)]
    if flags.nics is None:
        return [LOOPBACK]
    names = [name.strip() for name in flags.nics.split(",") if name.strip()]
    known = [name for _, name in socket.if_nameindex()]
    for name in names:
        if name not in known:
            raise ConfigError(f"--nics names {name!r}, but this host's interfaces are {', '.join(known)}")
    return names or [_EVERYWHERE]
