"""Reading each frame's display position from its header, without decoding it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import av

START_CODE = re.compile(b"\x00\x00\x01")
MPEG2_FRAME_HEADER = re.compile(b"\x00\x00\x01\x00.(.)", re.S)  # captures the byte with picture_coding_type
MPEG4_FRAME_HEADER = re.compile(b"\x00\x00\x01\xb6(.)", re.S)  # captures the byte with vop_coding_type
MAX_SLICE_HEADER_BYTES = 24  # parsed prefix of a slice header or picture parameter set
MAX_PARAMETER_SET_BYTES = 1024  # parsed prefix of a sequence parameter set
H264_BASE_PROFILES = (66, 77, 88)  # Their sequence parameter sets have no chroma format or scaling lists.


class OrderParser:
    """Parser for codecs that store frames in display order, and base class for the others."""

    may_reorder = False

    def parse_order(self, packet: av.Packet) -> int:
        """Return a key that sorts packets for display, valid up to the next keyframe.

        Raises LookupError or ValueError for a header that is damaged or unsupported.
        """
        return 0


def create_order_parser(context: av.VideoCodecContext) -> OrderParser | None:
    """Return None for a codec that reorders frames and has no parser."""
    match context.name:
        case "h264":
            return _H264Parser(context.extradata or b"")
        case "hevc":
            return _HevcParser(context.extradata or b"")
        case "mpeg1video" | "mpeg2video" | "mpeg4":
            return _MpegParser(is_mpeg4=context.name == "mpeg4")
    return None if context.has_b_frames else OrderParser()


class _MpegParser(OrderParser):
    """MPEG-1, -2 and -4: B-frames are displayed in stored order, before the reference frame that precedes them."""

    may_reorder = True

    def __init__(self, *, is_mpeg4: bool) -> None:
        self._is_mpeg4, self._is_packed, self._reference_order = is_mpeg4, False, 0

    def parse_order(self, packet: av.Packet) -> int:
        if self._is_mpeg4:
            b_frame_flags = [header[0] >> 6 == 2 for header in MPEG4_FRAME_HEADER.findall(memoryview(packet))]
            # After a packet with two frames (DivX packing), B-frames lag by one packet and a placeholder ends the run.
            is_b_frame = b_frame_flags[0] or (self._is_packed and len(b_frame_flags) == 1 and not packet.is_keyframe)
            self._is_packed = len(b_frame_flags) > 1 or (self._is_packed and b_frame_flags[0])
        else:
            is_b_frame = MPEG2_FRAME_HEADER.findall(memoryview(packet))[0][0] >> 3 & 7 == 3
        self._reference_order += 0 if is_b_frame else 2
        return self._reference_order - is_b_frame


class _BitReader:
    def __init__(self, data: memoryview) -> None:
        payload = bytes(data).replace(b"\x00\x00\x03", b"\x00\x00")
        self._value, self._bit_count = int.from_bytes(payload), 8 * len(payload)

    def read_bits(self, count: int) -> int:
        """Raises ValueError past the end of the data."""
        self._bit_count -= count
        result = self._value >> self._bit_count
        self._value -= result << self._bit_count
        return result

    def read_golomb(self) -> int:
        return self.read_bits(2 * (self._bit_count - self._value.bit_length()) + 1) - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.read_golomb()


class _SpsFields(NamedTuple):
    """The fields of a sequence parameter set (SPS) that slice header parsing needs."""

    order_bits: int  # width of pic_order_cnt_lsb; 0 if frames are never reordered
    color_plane_bits: int = 0
    frame_number_bits: int = 0
    has_fields: bool = False


class _PpsFields(NamedTuple):
    """The fields of a picture parameter set (PPS) that slice header parsing needs."""

    sequence_id: int
    extra_header_bits: int = 0
    output_flag_bits: int = 0


class _NalParser(OrderParser):
    """H.264 and H.265: the key is the picture order count."""

    def __init__(self, extradata: bytes) -> None:
        self._extradata: memoryview | None = memoryview(extradata)
        self._sps_by_id: dict[int, _SpsFields] = {}
        self._pps_by_id: dict[int, _PpsFields] = {}
        self._length_bytes = 0  # of the prefix of each NAL unit; 0 for start codes
        self._reference_order = 0
        self.may_reorder = True

    def parse_order(self, packet: av.Packet) -> int:
        if not (self.may_reorder or packet.is_keyframe):
            return 0
        if extradata := self._extradata:
            self._extradata = None
            for unit in self._iter_record_units(extradata) if extradata[0] == 1 else self._iter_units(extradata):
                self._parse_unit(unit)
        for unit in self._iter_units(memoryview(packet)):
            if (order := self._parse_unit(unit)) is not None:
                return order
        raise ValueError("the packet holds no slice")

    def _iter_units(self, data: memoryview) -> Iterator[memoryview]:
        if not self._length_bytes:
            yield from (data[match.end() :] for match in START_CODE.finditer(data))
        while self._length_bytes and data:
            end = self._length_bytes + int.from_bytes(data[: self._length_bytes])
            yield data[self._length_bytes : end]
            data = data[end:]

    def _read_order(self, bits: _BitReader, order_bits: int, *, is_idr: bool, is_reference: bool) -> int:
        """Unwrap pic_order_cnt_lsb against the last reference frame."""
        modulus = 1 << min(order_bits, 16)
        previous = 0 if is_idr else self._reference_order
        order = previous + (bits.read_bits(order_bits) - previous + modulus // 2 - 1) % modulus - modulus // 2 + 1
        if is_reference:
            self._reference_order = order
        return order

    def _iter_record_units(self, record: memoryview) -> Iterator[memoryview]:
        """Yield the parameter sets of an avcC or hvcC record, and set the length prefix size from it."""
        raise NotImplementedError

    def _parse_unit(self, unit: memoryview) -> int | None:
        """Store a parameter set, or return the picture order count of a slice."""
        raise NotImplementedError


def _split_prefixed_units(data: memoryview, count: int) -> tuple[list[memoryview], memoryview]:
    """Return `count` units with 2-byte length prefixes, and the remaining data."""
    units = []
    for _ in range(count):
        end = 2 + (data[0] << 8 | data[1])
        units.append(data[2:end])
        data = data[end:]
    return units, data


class _H264Parser(_NalParser):
    def _iter_record_units(self, record: memoryview) -> Iterator[memoryview]:
        self._length_bytes = (record[4] & 3) + 1
        units, remainder = _split_prefixed_units(record[6:], record[5] & 31)
        yield from units + _split_prefixed_units(remainder[1:], remainder[0])[0]

    def _parse_unit(self, unit: memoryview) -> int | None:
        unit_type = unit[0] & 31
        if unit_type == 7:
            self._parse_sps(_BitReader(unit[1:MAX_PARAMETER_SET_BYTES]))
        elif unit_type == 8:
            bits = _BitReader(unit[1:MAX_SLICE_HEADER_BYTES])
            pps_id = bits.read_golomb()
            self._pps_by_id[pps_id] = _PpsFields(bits.read_golomb())
        if unit_type not in (1, 5):
            return None
        bits = _BitReader(unit[1:MAX_SLICE_HEADER_BYTES])
        bits.skip_golombs(2)
        sps = self._sps_by_id[self._pps_by_id[bits.read_golomb()].sequence_id]
        self.may_reorder = sps.order_bits > 0
        bits.read_bits(sps.color_plane_bits + sps.frame_number_bits)
        if sps.has_fields and bits.read_bits(1):
            raise ValueError("field pictures are unsupported")
        bits.skip_golombs(unit_type == 5)
        return self._read_order(bits, sps.order_bits, is_idr=unit_type == 5, is_reference=unit[0] > 31)

    def _parse_sps(self, bits: _BitReader) -> None:
        profile, sequence_id, color_plane_bits = bits.read_bits(24) >> 16, bits.read_golomb(), 0
        if profile not in H264_BASE_PROFILES:
            is_444 = bits.read_golomb() == 3
            color_plane_bits = 2 * bits.read_bits(is_444)
            bits.skip_golombs(2)
            for index in range((12 if is_444 else 8) * (bits.read_bits(2) & 1)):  # scaling lists
                scale = 8
                for _ in range((16 if index < 6 else 64) * bits.read_bits(1)):
                    code = bits.read_golomb()
                    if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
                        break
        frame_number_bits, order_type = bits.read_golomb() + 4, bits.read_golomb()
        if order_type == 1:
            self._sps_by_id.pop(sequence_id, None)
            raise ValueError("pic_order_cnt_type 1 is unsupported")
        order_bits = 0 if order_type else bits.read_golomb() + 4
        bits.skip_golombs(1)
        bits.read_bits(1)
        bits.skip_golombs(2)
        has_fields = bool(order_bits) and not bits.read_bits(1)
        self._sps_by_id[sequence_id] = _SpsFields(order_bits, color_plane_bits, frame_number_bits, has_fields)


class _HevcParser(_NalParser):
    def _iter_record_units(self, record: memoryview) -> Iterator[memoryview]:
        self._length_bytes, remainder = (record[21] & 3) + 1, record[23:]
        for _ in range(record[22]):
            units, remainder = _split_prefixed_units(remainder[3:], int.from_bytes(remainder[1:3]))
            yield from units

    def _parse_unit(self, unit: memoryview) -> int | None:
        unit_type = unit[0] >> 1 & 63
        if unit_type == 33:
            self._parse_sps(_BitReader(unit[2:MAX_PARAMETER_SET_BYTES]))
        elif unit_type == 34:
            bits = _BitReader(unit[2:MAX_SLICE_HEADER_BYTES])
            pps_id, sequence_id, flags = bits.read_golomb(), bits.read_golomb(), bits.read_bits(5)
            self._pps_by_id[pps_id] = _PpsFields(sequence_id, flags & 7, flags >> 3 & 1)
        if unit_type > 21:
            return None
        bits = _BitReader(unit[2:MAX_SLICE_HEADER_BYTES])
        bits.read_bits(1 + (unit_type >= 16))
        pps = self._pps_by_id[bits.read_golomb()]
        sps = self._sps_by_id[pps.sequence_id]
        self.may_reorder = sps.order_bits > 0
        bits.read_bits(pps.extra_header_bits)
        bits.skip_golombs(1)
        bits.read_bits(pps.output_flag_bits + sps.color_plane_bits)
        if unit_type in (19, 20):  # An IDR picture stores no order count.
            self._reference_order = 0
            return 0
        is_reference = unit[1] & 7 == 1 and (unit_type in (1, 3, 5) or unit_type >= 16)
        return self._read_order(bits, sps.order_bits, is_idr=False, is_reference=is_reference)

    def _parse_sps(self, bits: _BitReader) -> None:
        sub_layer_count = bits.read_bits(8) >> 1 & 7
        bits.read_bits(96)  # profile, tier and level
        flags = [bits.read_bits(2) for _ in range(8 if sub_layer_count else 0)][:sub_layer_count]
        bits.read_bits(sum(88 * (flag >> 1) + 8 * (flag & 1) for flag in flags))
        sequence_id = bits.read_golomb()
        color_plane_bits = 2 * bits.read_bits(bits.read_golomb() == 3)
        bits.skip_golombs(2)
        bits.skip_golombs(4 * bits.read_bits(1) + 2)  # conformance window and bit depths
        order_bits = bits.read_golomb() + 4
        bits.skip_golombs(3 * sub_layer_count * bits.read_bits(1) + 1)
        max_reordered_count = bits.read_golomb()
        self._sps_by_id[sequence_id] = _SpsFields(order_bits if max_reordered_count else 0, color_plane_bits)
