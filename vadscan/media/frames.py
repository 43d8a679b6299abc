"""Packet decoding, and conversion of frames to arrays with rotation and pixel aspect ratio applied."""

import functools
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import av
import numpy as np
from av.codec.hwaccel import HWAccel, HWDevice
from av.video.reformatter import Colorspace, VideoReformatter

from vadscan.core.geometry import Box, to_pixel_slices
from vadscan.media.demuxer import MAX_PIXELS, TICKS_PER_S, Demuxer, TimedPacket, check_memory, translate_read_errors
from vadscan.media.planes import BT709, UNTAGGED, PlanePyramid

# In pixels. From this height, downscaling removes block artifacts, so fast decoding skips the deblocking filter.
MIN_SKIP_DEBLOCKING_HEIGHT = 720
MIN_HD_HEIGHT = 720  # pixels; players assume BT.709 for untagged video of this height or more
MAX_CROP_SOURCE_HEIGHT = 1080  # pixels; limits the shorter side of a frame that is converted in full for cropping
REORDER_DEPTH = 4  # maximum number of frames that are stored before a frame and displayed after it


def _compute_crop_size(box: Box, display_size: tuple[float, float], max_side: int) -> tuple[float, float]:
    """Return the (height, width) of `box` in pixels, scaled down so that neither exceeds `max_side`."""
    height, width = (box[3] - box[1]) * display_size[1], (box[2] - box[0]) * display_size[0]
    scale = min(1.0, max_side / max(height, width))
    return height * scale, width * scale


class Scaler:
    """Converts frames that PlanePyramid does not support.

    It caches one FFmpeg reformatter per output size and format, since creating one costs more than using it.
    """

    def __init__(self) -> None:
        self._reformatters: dict[tuple[int, int, str, bool], VideoReformatter] = {}

    def __call__(self, frame: av.VideoFrame, width: int, height: int, pixel_format: str, is_709: bool) -> np.ndarray:
        reformatter = self._reformatters.setdefault((width, height, pixel_format, is_709), VideoReformatter())
        with translate_read_errors():  # A corrupt frame may have a format that cannot be converted.
            colorspace = Colorspace.ITU709 if is_709 else None
            return reformatter.reformat(
                frame, width, height, pixel_format, colorspace, interpolation="AREA", threads=1
            ).to_ndarray()


@dataclass(frozen=True)
class Frame:
    """A decoded frame. Its conversions return uint8 arrays: (height, width) for gray, (height, width, 3) for RGB."""

    offset_s: float
    av_frame: av.VideoFrame
    pixel_aspect: float
    scaler: Scaler
    # `display_size` of the main stream, if this frame is from its sub-stream
    main_stream_size: tuple[float, float] | None = None
    _arrays: dict[tuple[int, int, str, bool], np.ndarray] = field(default_factory=dict)

    @cached_property
    def quarter_turns(self) -> int:
        return round(self.av_frame.rotation / 90) % 4

    @cached_property
    def display_size(self) -> tuple[float, float]:
        """(width, height) in pixels, after applying rotation and pixel aspect ratio."""
        width, height = self.av_frame.width * self.pixel_aspect, self.av_frame.height
        return self.main_stream_size or ((height, width) if self.quarter_turns % 2 else (width, height))

    @cached_property
    def _planes(self) -> PlanePyramid | None:
        return PlanePyramid.from_frame(self.av_frame)

    def to_gray(self, pixel_count: int) -> np.ndarray:
        """Return a grayscale image of about `pixel_count` pixels."""
        return self._scale_image(math.sqrt(pixel_count / math.prod(self.display_size)), "gray")

    def to_color(self, pixel_count: int) -> np.ndarray:
        """Return an RGB image of the same size as `to_gray(pixel_count)`."""
        return self._scale_image(math.sqrt(pixel_count / math.prod(self.display_size)), "rgb24")

    def crop_rgb(self, box: Box, side: int) -> np.ndarray:
        """Return the `box` part of the frame in RGB, at a resolution of about `side` pixels."""
        if not self._planes or self.quarter_turns or self.av_frame.interlaced_frame:
            rgb = self.to_rgb(min(MAX_CROP_SOURCE_HEIGHT, round(side / (box[3] - box[1]))))
            return rgb[to_pixel_slices(box, rgb.shape)]
        height, width = (max(2, round(length)) for length in _compute_crop_size(box, self.display_size, side))
        return self._planes.to_rgb(width, height, False, box)

    def to_display_rgb(self, short_side: int) -> np.ndarray:
        """Return RGB with a player's color matrix, which is BT.709 for untagged video of MIN_HD_HEIGHT or more."""
        colorspace = self.av_frame.colorspace
        return self.to_rgb(
            short_side, is_709=colorspace == BT709 or (colorspace == UNTAGGED and self.av_frame.height >= MIN_HD_HEIGHT)
        )

    def to_rgb(self, short_side: int, *, is_709: bool = False) -> np.ndarray:
        """Return RGB with a shorter side of `short_side` pixels, without upscaling.

        An interlaced frame is scaled to half size or less, which blends its two fields.
        """
        max_scale = 0.5 if self.av_frame.interlaced_frame else 1.0
        return self._scale_image(min(max_scale, short_side / min(self.display_size)), "rgb24", is_709)

    def _scale_image(self, scale: float, pixel_format: str, is_709: bool = False) -> np.ndarray:
        width, height = (max(32, 2 * round(length * scale / 2)) for length in self.display_size)
        key = (height, width, pixel_format, is_709) if self.quarter_turns % 2 else (width, height, pixel_format, is_709)
        if key not in self._arrays:
            if not self._planes:
                scaled = self.scaler(self.av_frame, *key)
            else:
                scaled = (
                    self._planes.to_gray(*key[:2]) if pixel_format == "gray" else self._planes.to_rgb(*key[:2], is_709)
                )
            self._arrays[key] = np.ascontiguousarray(
                np.rot90(scaled, self.quarter_turns) if self.quarter_turns else scaled
            )
        return self._arrays[key]


@functools.cache
def _retain_hardware_device(device_type: str) -> HWDevice:
    """Keep a device open for this process. CUDA decoders share its context, which takes up to seconds to create."""
    return HWDevice(device_type, options={"primary_ctx": "1"} if device_type == "cuda" else None)


class Decoder:
    """Decodes video packets, skipping undecodable ones and adding their duration to `lost_s`."""

    def __init__(
        self,
        demuxer: Demuxer,
        *,
        fast: bool = False,
        hardware: str | None = None,
        main_stream_size: tuple[float, float] | None = None,
    ) -> None:
        self._main_stream_size, self._pixel_aspect = main_stream_size, demuxer.stream.sample_aspect_ratio
        self.lost_s = self.decoding_s = 0.0
        self.packet_count = 0
        self.first_damage_s: float | None = None
        self._demuxer, self._is_fast, self._hardware = demuxer, fast, hardware
        self._scaler = Scaler()
        self._context: av.VideoCodecContext | None = None

    def _open_codec(self) -> av.VideoCodecContext:
        context = self._demuxer.stream.codec_context
        if self._hardware:
            device = HWAccel(self._hardware, options=_retain_hardware_device(self._hardware).options)
            stream, context = context, av.CodecContext.create(context.codec, "r", hwaccel=device)  # type: ignore[assignment]
            context.extradata, context.width, context.height = stream.extradata, stream.width, stream.height
        context.thread_count = 1
        context.options = {"max_pixels": str(MAX_PIXELS)}
        if self._is_fast and context.height >= MIN_SKIP_DEBLOCKING_HEIGHT:
            context.options["skip_loop_filter"] = "all"
        return context

    def decode_packet(self, timed_packet: TimedPacket) -> list[Frame]:
        self._context = self._context or self._open_codec()
        if not self._is_fast and timed_packet.packet.dts != timed_packet.packet.pts and self._context.name == "h264":
            # If the stream declares no reorder depth, the decoder drops a frame each time it increases the depth.
            self._context.reorder_depth = max(self._context.reorder_depth, REORDER_DEPTH)
        try:
            start_time = time.perf_counter()
            av_frames = self._context.decode(timed_packet.packet)
            self.decoding_s += time.perf_counter() - start_time
            self.packet_count += 1
        except av.FFmpegError as error:
            check_memory(error)
            self.lost_s += (timed_packet.packet.duration or 0) / TICKS_PER_S
            self._record_damage(timed_packet.offset_s)
            return []
        return self._wrap_frames(av_frames)

    def drain_frames(self) -> list[Frame]:
        """Return the frames buffered in the decoder, and reset it. The next packet must be a keyframe."""
        if self._context is None:
            return []
        try:
            frames = self._wrap_frames(self._context.decode(None))
        except av.FFmpegError as error:
            check_memory(error)
            frames = []
        self._context.flush_buffers()
        return frames

    def iter_frames(self, packets: Iterable[TimedPacket]) -> Iterator[Frame]:
        for timed_packet in packets:
            yield from self.decode_packet(timed_packet)
        yield from self.drain_frames()

    def _wrap_frames(self, av_frames: list[av.VideoFrame]) -> list[Frame]:
        frames = []
        for av_frame in av_frames:
            offset_s = (av_frame.pts or 0) / TICKS_PER_S
            if av_frame.is_corrupt:
                self._record_damage(offset_s)
            pixel_aspect = self._pixel_aspect or self._context.sample_aspect_ratio  # type: ignore[union-attr]
            frames.append(Frame(offset_s, av_frame, float(pixel_aspect or 1), self._scaler, self._main_stream_size))
        return frames

    def _record_damage(self, offset_s: float) -> None:
        if self.first_damage_s is None:
            self.first_damage_s = max(0.0, offset_s)
