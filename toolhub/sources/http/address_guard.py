"""Let HTTP tools connect only to public addresses, and to those in TOOLHUB_ALLOWED_NETWORKS."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings

from toolhub.tools.errors import NotSent

Address = IPv4Address | IPv6Address

CHECK_SECONDS = 3
_CHECK_SPELLING = "Check its spelling: calls fail unless the workers can look it up."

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
    """Return the IPv4 address that a packet for this one would end at."""
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


class Refused(NotSent):
    """The host was found, but none of its addresses is permitted."""


async def addresses_of(host: str) -> list[Address]:
    """Return a host's permitted addresses. Connect to these, as the name may resolve anew."""
    return await asyncio.to_thread(_look_up, host)


def check(host: str) -> str | None:
    """Raise `Refused` as a call to this host would now. Never call this inside a transaction.

    A host that cannot be looked up here gives only a warning, since a worker may find it.
    """
    pool = ThreadPoolExecutor(1)
    try:
        pool.submit(_look_up, host).result(CHECK_SECONDS)
    except Refused:
        raise
    except NotSent as error:
        return f"{error} {_CHECK_SPELLING}"
    except TimeoutError:
        return f"The host {host} could not be looked up in {CHECK_SECONDS} s. {_CHECK_SPELLING}"
    finally:
        pool.shutdown(wait=False)  # A look-up cannot be interrupted.
    return None


def _look_up(host: str) -> list[Address]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not a valid name")
        raise NotSent(f"The host {host} could not be looked up: {cause}.") from None
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    if permitted := list(filter(permits, addresses)):
        return permitted
    raise Refused(
        f"The host {host} is refused: {addresses[0]} is not a public address, and "
        "TOOLHUB_ALLOWED_NETWORKS does not list it. To allow it, add "
        f"{','.join(map(str, addresses))} to that setting, and restart the servers and workers."
    )
