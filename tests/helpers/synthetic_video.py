"""Synthetic video: a rendered street with animated objects, encoded as cameras encode it.

An actor is a function `(image, time_s)` that draws on an RGB image in place. Its drawing must depend only on
those arguments, since videos are memoized by actor. The actor factories are memoized too, so that equal arguments give
the same actor.
"""

import functools
import io
from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

DEFAULT_SIZE = (320, 180)  # (width, height) in pixels
H264_OPTIONS = {"preset": "ultrafast", "crf": "23", "sc_threshold": "0", "bf": "0"}
# (color, horizontal spread, min y, max y, radius), from back to front
FLAME_LAYERS = (
    ((45, 42, 40), 0.12, 0.05, 0.5, 0.1),
    ((225, 70, 10), 0.11, 0.42, 0.85, 0.06),
    ((255, 150, 20), 0.08, 0.52, 0.85, 0.045),
    ((255, 235, 130), 0.04, 0.66, 0.85, 0.03),
)


@functools.cache
def render_street(seed=0, size=DEFAULT_SIZE):
    """Return an RGB image of `size` (width, height), with a different row of houses for each `seed`."""
    rng, (width, height) = np.random.default_rng(seed), size
    image = np.full((720, 1280, 3), (150, 185, 220), np.uint8)
    curb_y = int(rng.integers(340, 440))
    image[curb_y:] = (128, 126, 122)
    left = -int(rng.integers(100))
    while left < 1280:
        house_width, roof_y = int(rng.integers(150, 300)), int(rng.integers(20, 200))
        wall_color = (rng.integers(90, 170) + np.array([40, 10, 0]) + rng.integers(25, size=3)).tolist()
        cv2.rectangle(image, (left, roof_y), (left + house_width, curb_y), wall_color, -1)
        for x in range(left + 25, left + house_width - 45, 65):
            for y in range(roof_y + 25, curb_y - 70, 85):
                cv2.rectangle(image, (x, y), (x + 34, y + 50), (50, 62, 80), -1)
        left += house_width + int(rng.integers(8, 50))
    for _ in range(60):
        origin = rng.integers((0, curb_y + 10), (1280, 720))
        cv2.rectangle(
            image, origin.tolist(), (origin + np.array([70, 24])).tolist(), [int(rng.integers(105, 150))] * 3, -1
        )
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def draw_person(image, x, y, height_fraction=0.3, *, is_lying=False, stride=0.0, color=(30, 45, 110)):
    """Draw a stick figure with its feet at (`x`, `y`), in normalized coordinates.

    `height_fraction` is its height as a fraction of the image height, and `stride` is its gait phase in radians.
    """
    height, width = image.shape[:2]
    height_pixels = height_fraction * height

    def to_pixel(offset_x, offset_y):
        offset_x, offset_y = (offset_y - 0.5, offset_x + 0.1) if is_lying else (offset_x, offset_y)
        return round(x * width + offset_x * height_pixels), round(y * height - offset_y * height_pixels)

    swing = 0.15 * np.sin(stride)
    for side in (-1, 1):
        cv2.line(
            image,
            to_pixel(0, 0.45),
            to_pixel(side * (0.04 + swing), 0),
            (25, 25, 30),
            max(1, round(height_pixels / 11)),
            cv2.LINE_AA,
        )
        cv2.line(
            image,
            to_pixel(0, 0.78),
            to_pixel(side * (0.14 - swing), 0.45),
            color,
            max(1, round(height_pixels / 14)),
            cv2.LINE_AA,
        )
    cv2.line(image, to_pixel(0, 0.48), to_pixel(0, 0.75), color, max(1, round(height_pixels / 5)), cv2.LINE_AA)
    cv2.circle(image, to_pixel(0, 0.92), max(1, round(height_pixels / 12)), (215, 170, 140), -1, cv2.LINE_AA)


@functools.cache
def create_walker(start_s, end_s, y=0.85, **person_kwargs):
    """Return an actor that draws a person crossing the image from left to right between `start_s` and `end_s`."""

    def draw_frame(image, time_s):
        if start_s <= time_s < end_s:
            draw_person(image, (time_s - start_s) / (end_s - start_s), y, stride=6 * time_s, **person_kwargs)

    return draw_frame


@functools.lru_cache(2048)
def _render_flames(seed, x, height, width):
    """Return the pixel slices that the flames cover, and their colors and opacity from 0 to 255."""
    rng, layers = np.random.default_rng(seed), []
    for color, spread, min_y, max_y, radius in FLAME_LAYERS:
        mask = np.zeros((height, width), np.uint8)
        ellipses = rng.uniform((min_y, -spread, 0.3, 1, -20), (max_y, spread, 0.9, 2.4, 20), (25, 5))
        for center_y, offset_x, width_factor, height_factor, angle in ellipses.tolist():
            center = round((x + offset_x * (0.4 + center_y * 0.7)) * width), round(center_y * height)
            axes = round(radius * height * width_factor), round(radius * height * height_factor)
            cv2.ellipse(mask, center, axes, angle, 0, 360, 255, -1)
        layers.append((color, cv2.GaussianBlur(mask, (0, 0), height / 130)))
    left, top, box_width, box_height = cv2.boundingRect(functools.reduce(cv2.max, (mask for _, mask in layers)))
    slices = np.s_[top : top + box_height, left : left + box_width]
    colors, opacity = np.zeros((box_height, box_width, 3), np.uint8), np.zeros((box_height, box_width), np.float32)
    for color, mask in layers:
        alpha = mask[slices] / np.float32(255)
        opacity *= 1 - alpha
        colors = cv2.blendLinear(colors, cv2.add(np.zeros_like(colors), color), opacity, alpha)
        opacity += alpha
    return slices, colors, np.rint(255 * opacity).astype(np.uint8)


@functools.cache
def create_fire(start_s, end_s, x=0.6):
    """Return an actor that draws flames and smoke around the normalized position `x`."""

    def draw_frame(image, time_s):
        if start_s <= time_s < end_s:
            slices, colors, opacity = _render_flames(round(time_s * 100), x, *image.shape[:2])
            alpha = opacity / np.float32(255)
            image[slices] = cv2.blendLinear(image[slices], colors, 1 - alpha, alpha)

    return draw_frame


@functools.cache
def create_speck(start_s, end_s, pixels, x=0.5, y=0.75):
    """Return an actor that draws a small, dark, slowly moving rectangle that is `pixels` wide."""

    def draw_frame(image, time_s):
        if start_s <= time_s < end_s:
            left, top = round(x * image.shape[1] + 6 * (time_s - start_s)), round(y * image.shape[0])
            image[top : top + 2 * pixels, left : left + pixels] = 20

    return draw_frame


def draw_clock(image, time_s):
    scale, text = image.shape[0] / 520, f"2026-03-14 14:{time_s // 60:02.0f}:{int(time_s % 60):02}"
    origin = (image.shape[1] // 40, image.shape[0] // 12)
    cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), max(1, round(2 * scale)), cv2.LINE_AA)


@functools.cache
def create_effect(start_s, end_s, transform):
    """Return an actor that replaces the image with `transform(image)` between `start_s` and `end_s`."""

    def draw_frame(image, time_s):
        if start_s <= time_s < end_s:
            image[:] = transform(image)

    return draw_frame


def write_video(path, seconds, *actors, container=None, size=None, options=H264_OPTIONS, burst_times_s=(), **kwargs):
    """Write the result of `_encode_video` to `path`, and return `path`. `container` defaults to that of its suffix."""
    container, options = container or _FORMATS[path.suffix], tuple(options.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        _encode_video(seconds, actors, container, size or DEFAULT_SIZE, options, tuple(burst_times_s), **kwargs)
    )
    return path


@functools.lru_cache(256)
def _encode_video(
    seconds, actors, container, size, options, burst_times_s, *, scene=0, fps=10, gop=20, noise=0.0,
    start_offset_s=0.0, codec="libx264", sound=None, first_pts=0, times=None, prepare=None,
):  # fmt: skip
    """Return the bytes of a video of the street with seed `scene` and `actors`.

    `times` maps a frame index to its timestamp, in frames. `prepare` may adjust the video stream. `sound` is an audio
    codec, and `burst_times_s` lists the times of loud bursts in seconds.
    """
    add_noise = _create_noise_filter(scene, size, noise, start_offset_s) if noise else lambda image: image
    file, reformatter, previous_pixels = io.BytesIO(), VideoReformatter(), None
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, fps, options=dict(options))
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.gop_size, encoder.thread_count = *size, gop, 1
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        audio_stream = output.add_stream(sound, 8000, layout="mono") if sound else None
        if prepare:
            prepare(stream)
        for frame_index in range(round(seconds * fps)):
            tick = times(frame_index) if times else frame_index
            image = render_street(scene, size).copy()
            for actor in actors:
                actor(image, start_offset_s + tick / fps)
            image = add_noise(image)
            if (pixels := image.tobytes()) != previous_pixels:  # The conversion costs more than encoding a repeat.
                rgb_frame = av.VideoFrame.from_ndarray(image, format="rgb24")
                frame, previous_pixels = reformatter.reformat(rgb_frame, format=encoder.pix_fmt, threads=1), pixels
            frame.pts, frame.time_base = first_pts + tick, Fraction(1, fps)
            output.mux(stream.encode(frame))
            if audio_stream:
                first_sample = (first_pts + frame_index) * 8000 // fps
                output.mux(audio_stream.encode(_create_tone_frame(first_sample, 8000 // fps, burst_times_s)))
        for output_stream in output.streams:
            output.mux(output_stream.encode())
    return file.getvalue()


def _create_noise_filter(scene, size, noise, start_offset_s):
    """Return a function that adds a random window of one noise field, with standard deviation `noise`, to an image."""
    width, height = size
    field = np.random.default_rng(scene).normal(0, noise, (height + 64, width + 64, 1)).astype(np.int16)
    positive, negative = (np.maximum(sign * field, 0).astype(np.uint8).repeat(3, 2) for sign in (1, -1))
    shift_rng = np.random.default_rng(abs(round(start_offset_s)))

    def add_noise(image):
        x, y = shift_rng.integers(64, size=2)
        window = np.s_[y : y + height, x : x + width]
        return cv2.subtract(cv2.add(image, positive[window]), negative[window])

    return add_noise


def _create_tone_frame(first_sample, sample_count, burst_times_s):
    """Return an audio frame of a 440 Hz tone, which is much louder for 0.3 s from each of `burst_times_s`."""
    is_burst = any(0 <= first_sample / 8000 - burst_s < 0.3 for burst_s in burst_times_s)
    samples = (
        (20_000 if is_burst else 100 if burst_times_s else 8000)
        * np.sin(np.arange(first_sample, first_sample + sample_count) * 2 * np.pi * 440 / 8000)
    ).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
    frame.sample_rate, frame.pts, frame.time_base = 8000, first_sample, Fraction(1, 8000)
    return frame


_FORMATS = {
    ".mp4": "mp4",
    ".ts": "mpegts",
    ".mkv": "matroska",
    ".avi": "avi",
    ".h264": "h264",
    ".265": "hevc",
    ".mpg": "vob",
}
