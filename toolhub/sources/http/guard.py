"""Which addresses an HTTP tool may dial: public ones, and those in TOOLHUB_ALLOWED_NETWORKS."""

import asyncio
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings

from toolhub.tools.errors import NotSent

Address = IPv4Address | IPv6Address

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some versions of Python call the first public. The second is how Azure's hosts serve their guests.
_ALSO_PRIVATE = [ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32")]


def permits(address: Address) -> bool:
    if any(address in network for network in settings.ALLOWED_NETWORKS):
        return True
    if isinstance(address, IPv6Address):
        if carried := _carried_by(address):
            return permits(carried)
        return address in _GLOBAL_UNICAST and address.is_global
    is_special = address.is_multicast or any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not is_special


def _carried_by(address: IPv6Address) -> IPv4Address | None:
    """The IPv4 address that a packet for this one would end at."""
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def refusal_of(address: Address) -> str:
    return f"{address} is not a public address, and TOOLHUB_ALLOWED_NETWORKS does not list it"


async def addresses_of(host: str) -> list[Address]:
    """The permitted addresses of a host. Dial these, and never the name: it may change."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise NotSent(f"The host {host} could not be looked up: {error.strerror}.") from None
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    if permitted := list(filter(permits, addresses)):
        return permitted
    raise NotSent(f"The host {host} is refused: {refusal_of(addresses[0])}.")
