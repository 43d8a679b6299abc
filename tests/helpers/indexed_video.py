"""Videos in which each frame encodes its index as a row of black and white cells."""

import re
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

FRAME_COUNT = 50  # per file
GOP_SIZE = 12  # frames
INDEX_BITS = 8  # cells per frame
CELL_PIXELS = 16  # width of a cell
SPS_WITHOUT_VUI = bytes.fromhex("000001 6764000aacd9420990 00000001")  # of "h264 open"

X264_PARAMETERS = "scenecut=0:b-adapt=0:"

X265_PARAMETERS = "log-level=none:pools=none:frame-threads=1:scenecut=0:b-adapt=0:min-keyint=12:"

ENCODERS = {
    "h264": ("libx264", {"x264-params": X264_PARAMETERS + "bframes=0"}),
    "h264 b": ("libx264", {"x264-params": X264_PARAMETERS + "bframes=2:b-pyramid=none"}),
    "h264 pyramid": ("libx264", {"x264-params": X264_PARAMETERS + "bframes=7:cqm=jvt"}),
    "h264 open": ("libx264", {"x264-params": X264_PARAMETERS + "bframes=3:open-gop=1"}),
    "h264 interlaced": ("libx264", {"x264-params": X264_PARAMETERS + "bframes=3:interlaced=1"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": X265_PARAMETERS + "bframes=0"}),
    "hevc pyramid": (
        "libx265",
        {"preset": "ultrafast", "x265-params": X265_PARAMETERS + "bframes=4:open-gop=0:temporal-layers=2"},
    ),
    "hevc open": ("libx265", {"preset": "ultrafast", "x265-params": X265_PARAMETERS + "bframes=3"}),
    "mpeg4 b": ("mpeg4", {"bf": "2", "sc_threshold": "1000000000"}),
    "mpeg2 b": ("mpeg2video", {"bf": "2", "sc_threshold": "1000000000"}),
    "mjpeg": ("mjpeg", {"strict": "unofficial"}),
}


class Case(NamedTuple):
    container: str
    encoder: str
    fps: int = 10
    variant: str = ""

    def get_tick(self, index):
        """Return the timestamp of frame `index`, in units of 1 / fps."""
        return index + 3 * max(0, index - 20) if self.variant == "variable" else index


def draw_index(index):
    image = np.full((4 * CELL_PIXELS, INDEX_BITS * CELL_PIXELS, 3), 100, np.uint8)
    image[: 2 * CELL_PIXELS] = np.repeat(30 + 190 * (index >> np.arange(INDEX_BITS) & 1), CELL_PIXELS)[:, None]
    return image


def read_index(image):
    cells = image[len(image) // 4, :, 1].reshape(INDEX_BITS, -1).mean(axis=1)
    return int(((cells > 125) << np.arange(INDEX_BITS)).sum())


def pack_b_frames(packets):
    """Store each first B-frame with the reference frame before it, and end the run with a placeholder, as DivX does."""
    payloads = [bytes(packet) for packet in packets]
    is_b_frame = [payload[payload.index(b"\0\0\1\xb6") + 4] >> 6 == 2 for payload in payloads] + [False]
    for index, packet in enumerate(packets):
        payload = b"" if is_b_frame[index] else payloads[index].replace(b"\0\0\1\xb2", b"\0\0\1\xb2DivX503b1393p ")
        payload += payloads[index + 1] if is_b_frame[index + 1] else b""
        packet.pts = packet.dts
        if not is_b_frame[index]:
            placeholder = b"\0\0\1\xb6\x10\x9f" if packet.is_keyframe else b"\0\0\1\xb6\x50\x9f"
        yield replace_payload(packet, payload or placeholder)


def replace_payload(packet, payload):
    new_packet = av.Packet(payload)
    new_packet.pts, new_packet.dts, new_packet.time_base = packet.pts, packet.dts, packet.time_base
    new_packet.stream, new_packet.is_keyframe = packet.stream, packet.is_keyframe
    return new_packet


def remove_usability_information(packet):
    """Cut the VUI out of an H.264 sequence parameter set, so that it does not declare its reordering depth."""
    return replace_payload(packet, re.sub(b"(?s)\0\0\1\x67.*?\0\0\0\1", SPS_WITHOUT_VUI, bytes(packet)))


def write_indexed_video(path, case, first_index=0):
    codec, options = ENCODERS[case.encoder]
    with path.open("wb") as file, av.open(file, "w", format=case.container) as output:
        stream = output.add_stream(codec, case.fps, options=dict(options))
        context = stream.codec_context
        context.height, context.width = draw_index(0).shape[:2]
        context.gop_size, context.thread_count, context.pix_fmt = GOP_SIZE, 1, "yuv420p"
        output.start_encoding()
        packets = []
        for index in range(FRAME_COUNT):
            frame = av.VideoFrame.from_ndarray(draw_index(first_index + index), format="rgb24")
            frame.pts, frame.time_base = case.get_tick(index), Fraction(1, case.fps)
            packets += stream.encode(frame)
        packets += stream.encode()
        for index, packet in enumerate(packets):
            if case.variant == "stored order":
                packet.pts = packet.dts = index
            elif case.variant == "undeclared":
                packets[index] = remove_usability_information(packet)
            elif case.variant == "duplicate" and packet.pts in (18, 19, 30, FRAME_COUNT - 1):
                packet.pts = {18: 17, 19: 17, 30: 31, FRAME_COUNT - 1: FRAME_COUNT - 2}[packet.pts]
            if case.variant == "duplicate":
                packet.dts = index - 8
        output.mux(list(pack_b_frames(packets)) if case.variant == "packed" else packets)
    return path


def read_indices(path):
    """Return the index of each decoded frame, after checking that a player would show them in that order."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    timestamps = [frame.pts for frame in frames]
    assert timestamps == sorted(set(timestamps))
    return [read_index(frame.to_ndarray(format="rgb24")) for frame in frames]
