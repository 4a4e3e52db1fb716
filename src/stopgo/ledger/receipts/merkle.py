"""The Merkle tree of RFC 9162, section 2.1: roots, proofs and their checks."""

import hashlib
from collections.abc import Callable, Sequence

EMPTY_ROOT = hashlib.sha256().digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


class Tree:
    """A tree of `size` leaves, which gives its root and proofs.

    `node(height, position)` returns the hash of a full subtree of 2**height leaves. Positions count from the left.
    """

    def __init__(self, size: int, node: Callable[[int, int], bytes]) -> None:
        self.size = size
        self._node = node
        self._known: dict[tuple[int, int], bytes] = {}

    @property
    def root(self) -> bytes:
        return self._hash(0, self.size) if self.size else EMPTY_ROOT

    def inclusion(self, index: int) -> list[bytes]:
        path = []
        start, end = 0, self.size
        while end - start > 1:
            start, end, sibling = self._descend(start, end, index)
            path.append(sibling)
        return path[::-1]

    def consistency(self, old_size: int) -> list[bytes]:
        if not 0 < old_size < self.size:
            return []
        path = []
        start, end = 0, self.size
        while end != old_size:
            start, end, sibling = self._descend(start, end, old_size - 1)
            path.append(sibling)
        if start:  # Otherwise this subtree is the old tree, whose root the verifier has.
            path.append(self._hash(start, end))
        return path[::-1]

    def _descend(self, start: int, end: int, index: int) -> tuple[int, int, bytes]:
        """Split a range of leaves. Returns the side that has this leaf, and the hash of the other side."""
        middle = _split(start, end)
        if index < middle:
            return start, middle, self._hash(middle, end)
        return middle, end, self._hash(start, middle)

    def _hash(self, start: int, end: int) -> bytes:
        if (start, end) not in self._known:
            width = end - start
            if width.bit_count() == 1:
                self._known[start, end] = self._node(width.bit_length() - 1, start // width)
            else:
                middle = _split(start, end)
                self._known[start, end] = node_hash(self._hash(start, middle), self._hash(middle, end))
        return self._known[start, end]


def is_included(leaf: bytes, index: int, size: int, path: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size:
        return False
    sides = _sides(index, size - 1)
    if len(sides) != len(path):
        return False
    for on_left, sibling in zip(sides, path, strict=True):
        leaf = node_hash(sibling, leaf) if on_left else node_hash(leaf, sibling)
    return leaf == root


def is_consistent(old_size: int, old_root: bytes, size: int, root: bytes, path: Sequence[bytes]) -> bool:
    """Whether the old tree's leaves are the first leaves of the new one."""
    if not 0 <= old_size <= size:
        return False
    if old_size == 0:
        return not path and old_root == EMPTY_ROOT and (size > 0 or root == EMPTY_ROOT)
    if old_size == size:
        return not path and old_root == root
    hashes = [old_root, *path] if old_size.bit_count() == 1 else list(path)
    height = (old_size & -old_size).bit_length() - 1
    sides = _sides((old_size - 1) >> height, (size - 1) >> height)
    if len(sides) != len(hashes) - 1:
        return False
    old = new = hashes[0]
    for on_left, sibling in zip(sides, hashes[1:], strict=True):
        old = node_hash(sibling, old) if on_left else old
        new = node_hash(sibling, new) if on_left else node_hash(new, sibling)
    return (old, new) == (old_root, root)


def _split(start: int, end: int) -> int:
    """Where a range divides: after the largest power of two that is less than its width."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def _sides(index: int, last: int) -> list[bool]:
    """For each sibling on the way up, whether it is on the left. The last node of a level may have none."""
    sides = []
    while last:
        if index & 1 or index < last:
            sides.append(bool(index & 1))
        index, last = index >> 1, last >> 1
    return sides
