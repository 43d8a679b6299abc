"""Grouping packets whose stored order differs from their display order.

AVI, ASF and raw streams store no presentation timestamps, MPEG-PS stores only some, and a file remuxed from one of
these has them in stored order. Only the frames' own headers give the display order in all of them.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av

from vadscan.media.bitstream import create_order_parser

MAX_REORDERED_FRAMES = 17  # maximum size of a reorder group


class ReorderGroup(NamedTuple):
    """A reference frame, and the frames that are stored after it but displayed before it."""

    packets: list[av.Packet]  # in stored order
    display_order: list[int]  # indices into `packets`
    is_order_known: bool = True  # Then it is also displayed after all earlier groups.


def iter_reorder_groups(packets: Iterable[av.Packet], context: av.VideoCodecContext) -> Iterator[ReorderGroup]:
    """Reads one packet ahead of the yielded group, and only in a stream that may reorder frames."""
    parser = create_order_parser(context)
    pending: list[av.Packet] = []
    keys: list[int] = []
    lower_bound = -math.inf
    for packet in packets:
        try:
            key = parser.parse_order(packet) if parser else None
        except LookupError, ValueError:
            key = None
        is_single = key is None or not (parser and parser.may_reorder)
        if pending and (is_single or packet.is_keyframe or not _continues_group(keys, key, lower_bound)):
            yield _build_group(pending, keys)
            # A keyframe may restart the keys.
            lower_bound = -math.inf if packet.is_keyframe or key is None or key < keys[0] else keys[0]
            pending, keys = [], []
        if key is None or is_single:
            yield ReorderGroup([packet], [0], key is not None)
        else:
            pending.append(packet)
            keys.append(key)
    if pending:
        yield _build_group(pending, keys)


def _continues_group(keys: list[int], key: int | None, lower_bound: float) -> bool:
    return key is not None and lower_bound < key < keys[0] and len(keys) < MAX_REORDERED_FRAMES


def _build_group(packets: list[av.Packet], keys: list[int]) -> ReorderGroup:
    return ReorderGroup(packets, sorted(range(len(keys)), key=keys.__getitem__))
