"""A set of records within one block of record numbers, as the index stores it. A member is an offset in the block.

A small set is a sorted list of two-byte offsets. A larger one has a bit for each record of the block, so two words that
are in half of all calls are compared in one `&`. Both are little-endian, and their lengths tell them apart.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import and_

SIZE = 32_768
_BITMAP_BYTES = SIZE // 8
_MAX_LISTED = 128


def with_members(stored: bytes, offsets: Iterable[int]) -> bytes:
    if _is_bitmap(stored):
        return _with_bits(stored, offsets)
    members = {*_listed(stored), *offsets}
    return _as_list(members) if len(members) <= _MAX_LISTED else _with_bits(bytes(_BITMAP_BYTES), members)


def without_members(stored: bytes, offsets: Iterable[int]) -> bytes:
    """The result is empty if no member is left."""
    if not _is_bitmap(stored):
        return _as_list(set(_listed(stored)).difference(offsets))
    bits = _number(stored) & ~_number(_with_bits(bytes(_BITMAP_BYTES), offsets))
    return _as_list(_ones(bits)) if bits.bit_count() <= _MAX_LISTED else bits.to_bytes(_BITMAP_BYTES, "little")


def in_all(sets: Iterable[bytes], offsets: range) -> Iterable[int]:
    """Those of the offsets that every set has, highest first."""
    smallest, *others = sorted(sets, key=len)
    if _is_bitmap(smallest):
        bits = reduce(and_, map(_number, others), _number(smallest))
        return _ones(bits and bits & ((1 << offsets.stop) - (1 << offsets.start)))
    members = set(_listed(smallest))
    for other in others:
        if _is_bitmap(other):
            members = {offset for offset in members if other[offset // 8] >> offset % 8 & 1}
        else:
            members.intersection_update(_listed(other))
    return sorted((offset for offset in members if offset in offsets), reverse=True)


def _is_bitmap(stored: bytes) -> bool:
    return len(stored) == _BITMAP_BYTES


def _listed(stored: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(stored) // 2}H", stored)


def _as_list(offsets: Iterable[int]) -> bytes:
    members = sorted(offsets)
    return struct.pack(f"<{len(members)}H", *members)


def _with_bits(bitmap: bytes, offsets: Iterable[int]) -> bytes:
    bits = bytearray(bitmap)
    for offset in offsets:
        bits[offset // 8] |= 1 << offset % 8
    return bytes(bits)


def _number(bitmap: bytes) -> int:
    return int.from_bytes(bitmap, "little")


def _ones(bits: int) -> Iterator[int]:
    while bits:
        highest = bits.bit_length() - 1
        yield highest
        bits ^= 1 << highest
