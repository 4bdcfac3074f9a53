"""What an address says about where a machine is."""

import socket
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network

Network = IPv4Network | IPv6Network
Ranges = tuple[tuple[bytes, bytes], ...]  # each network's first and last address

_MAPPED = bytes(10) + b"\xff\xff"


@lru_cache(maxsize=1_024)
def packed(name: str) -> bytes | None:
    """An address in the 16 bytes of IPv6, or None for a host name. `ipaddress` takes ten times as long."""
    try:
        if ":" in name:
            return socket.inet_pton(socket.AF_INET6, name.partition("%")[0])
        return _MAPPED + socket.inet_pton(socket.AF_INET, name)
    except (OSError, ValueError):
        return None


def ranges_of(networks: Iterable[Network]) -> Ranges:
    return tuple(
        (_MAPPED * (n.version == 4) + n[0].packed, _MAPPED * (n.version == 4) + n[-1].packed) for n in networks
    )


def is_within(name: str, ranges: Ranges) -> bool:
    address = packed(name)
    return address is not None and any(first <= address <= last for first, last in ranges)


def _ranges(networks: str) -> Ranges:
    return ranges_of(map(ip_network, networks.split()))


# Not `is_private`, which includes the ranges that stand for public addresses in documentation and redacted logs.
_INSIDE = _ranges("10.0.0.0/8 192.168.0.0/16 172.16.0.0/12 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 0.0.0.0/8")
_INSIDE += _ranges("fc00::/7 fe80::/10 ::/127")
_MULTICAST = _ranges("224.0.0.0/4 255.255.255.255/32 ff00::/8")


@lru_cache(maxsize=1_024)
def is_public(name: str) -> bool:
    """False for a host name too."""
    return packed(name) is not None and not is_within(name, _INSIDE)


@lru_cache(maxsize=1_024)
def is_to_all(name: str) -> bool:
    """Multicast and broadcast."""
    return is_within(name, _MULTICAST) or (name.endswith(".255") and is_within(name, _INSIDE))


def network_of(name: str) -> bytes | None:
    """The /24 or /64 around an address, which one party commonly has to itself."""
    address = packed(name)
    return address and address[: 15 if address.startswith(_MAPPED) else 8]
