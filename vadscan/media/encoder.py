"""Encoding of H.264 MP4 files with BT.709 tags, so that every player shows the same colors."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from vadscan.core.file_segment import FileSegment
from vadscan.media.demuxer import OFFSET_TOLERANCE_S, TICKS_PER_S, TIME_BASE, Demuxer
from vadscan.media.frames import Decoder, Frame
from vadscan.media.planes import BT709
from vadscan.media.remuxer import iter_segment_packets, open_output_container, read_codec_parameters
from vadscan.utils.errors import UnreadableVideoError

AUDIO_SAMPLE_RATE = 48_000  # Hz
AUDIO_SYNC_TOLERANCE_S = 0.1  # drift beyond which silence is inserted or a packet is dropped

# (RGB image, segment index, offset in seconds) -> annotated image
FrameAnnotator = Callable[[np.ndarray, int, float], np.ndarray]


class EncodingProfile(NamedTuple):
    max_short_side: int
    rate_factor: int = 23  # x264 constant rate factor; a higher value gives a smaller file
    max_fps: float = math.inf
    is_draft: bool = False  # Use the fastest decoder and encoder settings.


class VideoWriter:
    """Encodes RGB images as H.264 with square pixels. The first image sets the frame size."""

    def __init__(self, output: OutputContainer, profile: EncodingProfile, thread_count: int) -> None:
        self.output = output
        self.last_pts = -1
        self._reformatter = VideoReformatter()
        self.stream = output.add_stream(
            "libx264",
            options={"preset": "ultrafast" if profile.is_draft else "veryfast", "crf": str(profile.rate_factor)},
            time_base=TIME_BASE,
        )
        encoder = self.stream.codec_context
        encoder.pix_fmt, encoder.thread_count, encoder.color_range = "yuv420p", thread_count, ColorRange.MPEG
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = BT709

    def write_frame(self, rgb: np.ndarray, time_s: float) -> None:
        encoder = self.stream.codec_context
        if self.last_pts < 0:
            encoder.height, encoder.width = rgb.shape[:2]
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(rgb, format="rgb24"),
            encoder.width,
            encoder.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        self.last_pts = frame.pts = max(self.last_pts + 1, round(time_s * TICKS_PER_S))
        frame.time_base = TIME_BASE
        self.output.mux(self.stream.encode(frame))


@contextmanager
def open_video_writer(output_path: Path, profile: EncodingProfile, thread_count: int) -> Iterator[VideoWriter]:
    with open_output_container(output_path, movflags="+faststart") as output:
        yield (writer := VideoWriter(output, profile, thread_count))
        if writer.last_pts < 0:
            raise UnreadableVideoError("no frame in this segment could be decoded")
        output.mux(writer.stream.encode())


def encode_segments(
    segments: Sequence[FileSegment],
    output_path: Path,
    profile: EncodingProfile,
    *,
    thread_count: int,
    annotator: FrameAnnotator | None = None,
    with_audio: bool = True,
) -> None:
    """Re-encode `segments` into one MP4, frame-accurate and with rotation applied. Any audio becomes AAC.

    A `thread_count` of 0 uses all cores.
    """
    with open_video_writer(output_path, profile, thread_count) as writer:
        audio_writer = (
            _AudioWriter(writer.output)
            if with_audio and any(read_codec_parameters(segment)[-1] for segment in segments)
            else None
        )
        written_s = 0.0
        for segment_index, segment in enumerate(segments):
            with Demuxer.from_segment(segment) as demuxer:
                frame_interval_s = demuxer.frame_duration_s * max(
                    1, round(1 / demuxer.frame_duration_s / profile.max_fps)
                )
                next_frame_s = segment.start_s - OFFSET_TOLERANCE_S
                if writer.last_pts < 0:
                    writer.stream.codec_context.framerate = Fraction(1 / frame_interval_s).limit_denominator(1001)
                for frame in _decode_segment(
                    demuxer, segment, audio_writer, written_s - segment.start_s, profile.is_draft
                ):
                    time_s = frame.offset_s - segment.start_s + written_s
                    if next_frame_s <= frame.offset_s < segment.end_s - OFFSET_TOLERANCE_S:
                        rgb = frame.to_display_rgb(profile.max_short_side)
                        if frame_interval_s > demuxer.frame_duration_s:  # Only `max_fps` drops frames.
                            next_frame_s = frame.offset_s + (frame_interval_s - demuxer.frame_duration_s) * 1.01
                        writer.write_frame(annotator(rgb, segment_index, frame.offset_s) if annotator else rgb, time_s)
                        if audio_writer:
                            audio_writer.flush_samples()
            written_s += segment.duration_s
        if audio_writer and writer.last_pts >= 0:
            audio_writer.flush_samples()
            writer.output.mux(audio_writer.stream.encode())


def draw_label(rgb: np.ndarray, text: str, x: int, y: int, height: int) -> tuple[int, int]:
    """Draw white `text` on black in `rgb`, and return the label's (width, height) in pixels.

    Its top left corner is at (`x`, `y`), clamped so that the label lies inside the image.
    """
    scale, thickness = height / 36, max(1, round(height / 16))
    (width, text_height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, thickness)
    width, margin = width + height // 2, height // 4
    x = max(0, min(x, rgb.shape[1] - width))
    y = max(0, min(y, rgb.shape[0] - height))
    rgb[y : y + height, x : x + width] = 0
    text_origin = x + margin, y + (height + text_height) // 2
    cv2.putText(rgb, text, text_origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), thickness, cv2.LINE_AA)
    return width, height


def _decode_segment(
    demuxer: Demuxer, segment: FileSegment, audio_writer: _AudioWriter | None, time_shift_s: float, fast: bool
) -> Iterator[Frame]:
    """Yield the video frames of `segment`, and pass its audio to `audio_writer`, shifted by `time_shift_s`."""
    decoder = Decoder(demuxer, fast=fast)
    for timed_packet in iter_segment_packets(demuxer, segment, audio_writer is not None):
        if timed_packet.media_type == "video":
            yield from decoder.decode_packet(timed_packet)
        elif audio_writer and timed_packet.offset_s >= segment.start_s:
            audio_writer.add_packet(timed_packet.packet, timed_packet.offset_s + time_shift_s)
    yield from decoder.drain_frames()


class _AudioWriter:
    """Encodes stereo AAC, and keeps it synchronized with the video by filling gaps with silence."""

    def __init__(self, output: OutputContainer) -> None:
        self.stream = output.add_stream("aac", AUDIO_SAMPLE_RATE, layout="stereo")
        self._output, self._written_sample_count = output, 0
        self._pending_samples: list[np.ndarray] = []
        self._resamplers: dict[tuple, av.AudioResampler] = {}

    def add_packet(self, packet: av.Packet, time_s: float) -> None:
        missing_sample_count = (
            round(time_s * AUDIO_SAMPLE_RATE)
            - self._written_sample_count
            - sum(samples.shape[1] for samples in self._pending_samples)
        )
        if missing_sample_count > AUDIO_SYNC_TOLERANCE_S * AUDIO_SAMPLE_RATE:
            self._pending_samples.append(np.zeros((2, missing_sample_count), np.float32))
        try:
            frames = packet.decode() if missing_sample_count > -AUDIO_SYNC_TOLERANCE_S * AUDIO_SAMPLE_RATE else []
        except av.FFmpegError:
            return
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            key = (frame.format.name, frame.layout.name, frame.sample_rate)
            resampler = self._resamplers.setdefault(key, av.AudioResampler("fltp", "stereo", AUDIO_SAMPLE_RATE))
            frame.pts = None
            self._pending_samples += [resampled.to_ndarray() for resampled in resampler.resample(frame)]

    def flush_samples(self) -> None:
        """Mux the pending samples. Call it only after the first video frame has set the frame size."""
        for samples in self._pending_samples:
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout="stereo")  # type: ignore[arg-type]
            frame.sample_rate = AUDIO_SAMPLE_RATE
            frame.pts = self._written_sample_count
            frame.time_base = Fraction(1, AUDIO_SAMPLE_RATE)
            self._written_sample_count += frame.samples
            self._output.mux(self.stream.encode(frame))
        self._pending_samples = []
