"""What an address says about where a machine is."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# Not `is_private`, which includes the ranges that stand for public addresses in documentation and redacted logs.
_INSIDE_V4 = ("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12")
_INSIDE = tuple(map(ip_network, (*_INSIDE_V4, "192.168.0.0/16", "::/127", "fc00::/7", "fe80::/10")))


@lru_cache(maxsize=4_096)
def address_of(name: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(name)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(maxsize=4_096)
def is_public(name: str) -> bool:
    """False for a host name too."""
    address = address_of(name)
    return address is not None and not any(address in network for network in _INSIDE)


@lru_cache(maxsize=4_096)
def is_to_all(name: str) -> bool:
    """Multicast and broadcast."""
    address = address_of(name)
    return address is not None and (address.is_multicast or (name.endswith(".255") and not address.is_global))


def network_of(name: str) -> str | None:
    """The /24 or /64 around an address, which one party commonly has to itself."""
    if (address := address_of(name)) is None:
        return None
    if address.version == 6:
        return f"{IPv6Address(int(address) >> 64 << 64)}/64"
    return f"{name.rpartition('.')[0].rpartition(':')[2]}.0/24"
