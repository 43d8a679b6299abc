"""Selection of a hardware video decoder, which must agree with the software decoder and be faster."""

import itertools
from contextlib import suppress
from typing import NamedTuple

import av
import numpy as np
from av.codec.hwaccel import hwdevices_available

from vadscan.media.demuxer import Demuxer
from vadscan.media.frames import Decoder
from vadscan.utils.errors import UnreadableVideoError
from vadscan.vision.frame_difference import ANALYSIS_PIXEL_COUNT

DEVICE_TYPES = ("cuda", "videotoolbox", "d3d11va", "vaapi")  # FFmpeg's names
TRIAL_PACKET_COUNT = 30  # packets that each decoder decodes for the comparison
WARM_UP_PACKET_COUNT = 4  # of those, which are not timed
MAX_MEAN_DIFFERENCE = 2.0  # gray levels between the two decoders' frames
SOFTWARE = None


class Trial(NamedTuple):
    metadata: list[tuple]  # of each frame
    images: list[np.ndarray]  # grayscale
    packet_s: float  # mean decoding time


class DecoderSelector:
    """Tries each decoder once per video format, and then selects the one whose latest measurement is the fastest.

    Workers share a hardware decoder, so it slows down when many use it. Those then return to software.
    """

    def __init__(self) -> None:
        self._packet_times_s: dict[tuple, dict[str | None, float]] = {}  # by format and device type

    @property
    def has_hardware(self) -> bool:
        return any(self._packet_times_s.values())

    def select_decoder(self, demuxer: Demuxer) -> str | None:
        """Return FFmpeg's device type for decoding `demuxer`'s stream, or SOFTWARE. No packet of it is consumed."""
        if (video_format := _get_format(demuxer)) not in self._packet_times_s:
            self._packet_times_s[video_format] = _try_decoders(demuxer)
        packet_times_s = self._packet_times_s[video_format]
        return min(packet_times_s, key=packet_times_s.__getitem__, default=SOFTWARE)

    def record_speed(self, demuxer: Demuxer, device_type: str | None, decoder: Decoder) -> None:
        packet_times_s = self._packet_times_s.get(_get_format(demuxer))
        if packet_times_s and decoder.packet_count >= TRIAL_PACKET_COUNT:
            packet_times_s[device_type] = decoder.decoding_s / decoder.packet_count


def _get_format(demuxer: Demuxer) -> tuple:
    context = demuxer.stream.codec_context
    return context.name, context.profile, context.width, context.height


def _try_decoders(demuxer: Demuxer) -> dict[str | None, float]:
    """Return the seconds per packet of software and of each hardware decoder that agrees with it, if there is any."""
    packet_times_s = dict[str | None, float]()
    for device_type in filter(hwdevices_available().__contains__, DEVICE_TYPES):
        # The software decoder will either succeed later or report the error.
        with suppress(UnreadableVideoError, av.FFmpegError, RuntimeError, ValueError):
            actual, expected = _run_trial(demuxer, device_type), _run_trial(demuxer, SOFTWARE)
            if actual.metadata and actual.metadata == expected.metadata:
                differences = np.subtract(actual.images, expected.images, dtype=float)
                if np.abs(differences).mean() < MAX_MEAN_DIFFERENCE:
                    packet_times_s |= {SOFTWARE: expected.packet_s, device_type: actual.packet_s}
    return packet_times_s


def _run_trial(source: Demuxer, device_type: str | None) -> Trial:
    metadata, images, warm_up_s = [], [], 0.0
    with Demuxer(source.path, source.track) as demuxer:
        decoder = Decoder(demuxer, fast=True, hardware=device_type)
        for frame in decoder.iter_frames(itertools.islice(demuxer.iter_packets(), TRIAL_PACKET_COUNT)):
            metadata.append((frame.offset_s, frame.display_size, frame.quarter_turns, frame.av_frame.pict_type))
            images.append(frame.to_gray(ANALYSIS_PIXEL_COUNT))
            if decoder.packet_count <= WARM_UP_PACKET_COUNT or len(images) == 1:
                warm_up_s, warm_up_count = decoder.decoding_s, decoder.packet_count
    timed_count = decoder.packet_count - warm_up_count if images else 0
    return Trial(metadata, images, (decoder.decoding_s - warm_up_s) / max(1, timed_count))
