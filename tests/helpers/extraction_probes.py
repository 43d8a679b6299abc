"""Observing what a scan read, decoded and found."""

from collections import Counter

import pytest

from helpers.outputs import query_database
from vadscan.media.demuxer import Demuxer
from vadscan.media.frames import Decoder


def query_visits(root):
    return query_database(root / "out", "select path, start_s, end_s from visits order by started_at")


@pytest.fixture
def packet_counts(monkeypatch):
    """Counts of demuxed and decoded packets, by (operation, frame height)."""
    counts, iter_packets, decode_packet = Counter(), Demuxer.iter_packets, Decoder.decode_packet

    def iter_counted_packets(demuxer, *args, **kwargs):
        for timed_packet in iter_packets(demuxer, *args, **kwargs):
            counts["read", demuxer.stream.codec_context.height] += 1
            yield timed_packet

    def decode_counted_packet(decoder, timed_packet):
        counts["decoded", timed_packet.packet.stream.codec_context.height] += 1
        return decode_packet(decoder, timed_packet)

    monkeypatch.setattr(Demuxer, "iter_packets", iter_counted_packets)
    monkeypatch.setattr(Decoder, "decode_packet", decode_counted_packet)
    return counts
