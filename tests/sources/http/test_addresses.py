"""The guard and the URL template, as functions: nothing here opens a socket."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolhub.sources.http.address_guard import permits
from toolhub.sources.http.template import Template
from toolhub.tools.errors import InvalidArguments

PRIVATE = ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"]
PRIVATE += ["172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/4", "240.0.0.0/4"]
PRIVATE_V6 = ["::/96", "64:ff9b:1::/48", "2001::/32", "fc00::/7", "fe80::/10", "fec0::/10"]


def spellings(address):
    """An IPv4 address, and the IPv6 addresses that lead to it."""
    carriers = [("::ffff:0:0", 0), ("64:ff9b::", 0), ("2002::", 80)]
    return [address, *(ip_address(base) + (int(address) << shift) for base, shift in carriers)]


@pytest.mark.parametrize("network", [*PRIVATE, *PRIVATE_V6, "ff00::/8"])
def test_a_private_address_is_permitted_only_where_it_is_listed(network, settings):
    network = ip_network(network)
    ends = [network[0], network[-1]]
    addresses = [one for end in ends for one in (spellings(end) if end.version == 4 else [end])]

    assert not any(map(permits, addresses))
    settings.ALLOWED_NETWORKS = [ip_network("198.18.0.0/15")]
    assert not any(map(permits, addresses))
    settings.ALLOWED_NETWORKS = [network]
    assert all(map(permits, addresses))


def test_a_public_address_is_permitted():
    next_to_private = ip_network("10.0.0.0/8")[-1] + 1

    assert all(map(permits, [*spellings(next_to_private), ip_address("2a00::")]))


TRICKY = st.lists(st.sampled_from([*"./\\%?#&=;@: {}a1é\n", "..", "%2e", "%2F", "%25"]), max_size=5)


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(TRICKY.map("".join), TRICKY.map("".join), st.text(max_size=5))
def test_arguments_fill_their_places_and_change_nothing_else(one, two, other):
    template = Template.parse("https://example.com/v1/{one}/.{two}/end?fixed=1&q={other}")

    with suppress(InvalidArguments):
        arguments = {"one": one, "two": two, "other": other, "rest": other}
        url = urlsplit(template.origin + template.target(arguments, rest_in_query=True))

        assert (url.netloc, url.fragment) == ("example.com", "")
        assert unquote(url.path).split("/") == ["", "v1", one, f".{two}", "end"]
        segments = unquote(unquote(unquote(url.path))).replace("\\", "/").split("/")
        assert len(segments) == 5 and not {"", ".", ".."} & set(segments[1:])
        query = parse_qsl(url.query, keep_blank_values=True)
        assert query == [("fixed", "1"), ("q", other), ("rest", other)]
