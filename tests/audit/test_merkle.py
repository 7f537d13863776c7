"""Against the recursive definitions of RFC 9162, section 2.1."""

from hashlib import sha256

import pytest

from toolhub.audit import merkle

HASHES = [sha256(bytes([number])).hexdigest() for number in range(70)]


def split(count):
    return max(2**power for power in range(8) if 2**power < count)


def root(hashes):
    if len(hashes) == 1:
        return sha256(b"\0" + hashes[0].encode()).digest()
    at = split(len(hashes))
    return sha256(b"\1" + root(hashes[:at]) + root(hashes[at:])).digest()


def path(index, hashes):
    if len(hashes) == 1:
        return []
    at = split(len(hashes))
    if index < at:
        return [*path(index, hashes[:at]), root(hashes[at:])]
    return [*path(index - at, hashes[at:]), root(hashes[:at])]


@pytest.mark.parametrize("size", [*range(1, 10), 15, 16, 17, 31, 48, 64, 69])
def test_roots_and_proofs_come_from_one_node_an_event(size):
    tree, hashes = merkle.Tree(), HASHES[:size]
    nodes = {position: bytes.fromhex(tree.add(one)) for position, one in enumerate(hashes, 1)}
    resumed = merkle.Tree(size, [nodes[peak] for peak in merkle.peaks(size)])
    resumed.add(HASHES[size])

    assert tree.root == root(hashes).hex()
    assert resumed.root == root(HASHES[: size + 1]).hex()
    for position, one in enumerate(hashes, 1):
        spans = merkle.siblings(position, size)
        proof = [merkle.root_of(span, nodes.get, lambda at: hashes[at - 1]) for span in spans]
        assert proof == path(position - 1, hashes)
        assert merkle.root_by_path(one, position, size, proof) == tree.root
        assert merkle.root_by_path(one, position + 1, size, proof) != tree.root
