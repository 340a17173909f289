"""Where servers listen, and where trainers find them."""

import ipaddress
import socket
from contextlib import suppress
from typing import NamedTuple

from paddle_lite.errors import ConfigError
from paddle_lite.training.flags import ClusterFlags

LOOPBACK = "127.0.0.1"
_EVERYWHERE = "0.0.0.0"


class Address(NamedTuple):
    """Where a server listens. It prints as host:port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{bracketed(self.host)}:{self.port}"


def is_ipv6(host: str) -> bool:
    """True only for a literal address without brackets, and never for a name."""
    try:
        return ipaddress.ip_address(host).version == 6
    except ValueError:
        return False


def bracketed(host: str) -> str:
    """The host as it is written before a colon, where IPv6 needs brackets."""
    return f"[{host}]" if is_ipv6(host) else host


def server_addresses(pservers: str, default_port: int) -> list[Address]:
    """Parses --pservers, in which an entry without a port takes the default."""
    addresses = []
    for entry in pservers.split(","):
        host, port = _host_and_port(entry.strip(), str(default_port))
        readable = is_ipv6(host) or (host and not set(host) & set(":[]"))
        if not (readable and port.isdecimal() and len(port) < 10 and 0 < int(port) < 2**16):
            raise ConfigError(
                f"--pservers takes host or host:port, with a port from 1 to 65535, but holds {entry!r}; "
                "an IPv6 address with a port is written [::1]:7164"
            )
        addresses.append(Address(host, int(port)))
    if len(set(addresses)) < len(addresses):
        raise ConfigError(f"--pservers={pservers} names a server twice; write host:port for each")
    return addresses


def _host_and_port(entry: str, default_port: str) -> tuple[str, str]:
    if is_ipv6(entry) or entry.endswith("]") or ":" not in entry:
        return _unbracketed(entry), default_port
    host, _, port = entry.rpartition(":")
    return _unbracketed(host), port


def _unbracketed(host: str) -> str:
    return host[1:-1] if host.startswith("[") and host.endswith("]") else host


def resolve(host: str) -> str:
    """A name that has both kinds of address gives IPv4, which is what --nics listens on."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.getnameinfo(address, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)[0]
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot find the host {host!r}: {error}") from None


def is_loopback(place: str) -> bool:
    """`place` is an address or an interface's name."""
    try:
        return ipaddress.ip_address(place).is_loopback
    except ValueError:
        return place in ("lo", "lo0")


def listening_places(flags: ClusterFlags) -> list[str]:
    """Where a server is to listen, as addresses or interface names. ZeroMQ binds either."""
    if flags.host:
        address = resolve(host := _unbracketed(flags.host))
        if is_loopback(address) and not is_loopback(host) and "localhost" not in host.lower():
            raise ConfigError(
                f"--host={host} means {address} on this host, which no other can reach; name an interface "
                f"with --nics, or give its address. For trainers on this host alone, pass --host={address}"
            )
        return [address]
    if flags.nics is None:
        return [LOOPBACK]
    names = [name.strip() for name in flags.nics.split(",") if name.strip()]
    known = [name for _, name in socket.if_nameindex()]
    for name in names:
        if name not in known:
            raise ConfigError(f"--nics names {name!r}, but this host's interfaces are {', '.join(known)}")
    return names or [_EVERYWHERE]


def loopback_alias(places: list[str], own_name: str) -> str | None:
    """Where trainers on this host look for a server that listens on the network, if that is on loopback.

    Debian gives a host's own name the address 127.0.1.1, while other hosts know it by its real one.
    """
    if all(map(is_loopback, places)) or places in ([_EVERYWHERE], ["::"]):
        return None
    with suppress(ConfigError):
        if is_loopback(address := resolve(own_name)):
            return address
    return None
