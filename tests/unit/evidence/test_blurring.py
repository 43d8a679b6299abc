"""--blur hides everyone but the subject on every frame. People are striped patches, which a stub detects by color."""

from typing import NamedTuple

import av
import cv2
import numpy as np
import pytest
from helpers import synthetic_video

from vadscan.core import geometry
from vadscan.core.file_segment import FileSegment
from vadscan.core.tracks import TRACK_POINT_DTYPE
from vadscan.core.video import VideoSegment
from vadscan.core.visit import ANIMAL, LEFT_OBJECT, OTHER, PERSON, PERSON_LYING, VEHICLE, Visit
from vadscan.evidence.blurring import BystanderBlur
from vadscan.evidence.people import TILES
from vadscan.models.base import Detection

FPS, FRAME_COUNT = 10, 20
RED, GREEN, BLUE = range(3)  # Red and green patches are people.
MIN_DETECTED_FRACTION = 0.1  # of the searched crop's height


class Patch(NamedTuple):
    channel: int
    box: tuple  # in frame 0
    speed: float = 0.0  # in frame widths per frame
    frames: range = range(FRAME_COUNT)

    def get_box(self, index):
        return geometry.translate_box(self.box, self.speed * index, 0)

    def __call__(self, image, time_s):
        if (index := round(time_s * FPS)) in self.frames:
            pixels = image[geometry.to_pixel_slices(geometry.clip_box(self.get_box(index)), image.shape)]
            pixels[:] = 0
            pixels[..., self.channel] = np.where(np.arange(len(pixels)) // 2 % 2, 255, 130)[:, None]


def compute_color_mask(rgb, channel):
    planes = cv2.split(rgb)
    return cv2.subtract(planes[channel], cv2.max(planes[channel - 1], planes[channel - 2])) > 70


def detect_patches(rgb):
    detections = []
    for channel in (RED, GREEN):
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(compute_color_mask(rgb, channel).view(np.uint8))[
            2
        ][1:]:
            box = np.divide((x, y, x + width, y + height), rgb.shape[1::-1] * 2)
            if height >= MIN_DETECTED_FRACTION * len(rgb) and width > 2:
                detections.append(Detection(geometry.round_box(box), "person", 0.9))
    return detections


def count_stripe_pixels(rgb, channel):
    """Count the pixels of a color that differ sharply from the pixel two rows below."""
    is_colored, values = compute_color_mask(rgb, channel), rgb[..., channel].astype(np.int16)
    return (is_colored[2:] & is_colored[:-2] & (np.abs(values[2:] - values[:-2]) > 60)).sum()


def create_visit(object_class, get_box):
    points = np.zeros(FRAME_COUNT, TRACK_POINT_DTYPE)
    points["offset_s"], points["box"] = np.arange(FRAME_COUNT) / FPS, list(map(get_box, range(FRAME_COUNT)))
    return Visit(
        object_class, None, [VideoSegment(1, 0, FRAME_COUNT / FPS)], points, 1, 0.5, 0.5, get_box(0), np.zeros(0)
    )


@pytest.fixture
def measure_visibility(tmp_path):
    """Return a function that measures the fraction of stripe pixels left by the blur, with shape (frames, 3)."""

    def measure_blur(patches, *visits, detector=detect_patches):
        duration_s = FRAME_COUNT / FPS
        path = synthetic_video.write_video(
            tmp_path / "a.mp4", duration_s, *patches, options=synthetic_video.H264_OPTIONS | {"crf": "12"}
        )
        segments, file_segments = [VideoSegment(1, 0, duration_s)], [FileSegment(path, 0, duration_s)]
        blur, counts = BystanderBlur(segments, file_segments, visits, visits[0] if visits else None, detector), []
        with av.open(path) as container:
            for frame in container.decode(video=0):
                rgb = (original := frame.to_ndarray(format="rgb24")).copy()
                blur.blur_frame(rgb, (0, frame.time))
                counts.append([[count_stripe_pixels(image, color) for color in range(3)] for image in (original, rgb)])
        original_counts, blurred_counts = np.swapaxes(counts, 0, 1)
        assert all(original_counts[:, patch.channel].any() for patch in patches)
        return blurred_counts / np.maximum(original_counts, 1)

    return measure_blur


VAN_PATCH = Patch(BLUE, (0.1, 0.3, 0.5, 0.9), speed=0.00625)
WALKER_PATCH = Patch(RED, (0.2, 0.3, 0.3, 0.9), speed=0.0125)

BYSTANDERS = {
    "two frames": Patch(GREEN, (0.8, 0.2, 0.86, 0.6), frames=range(12, 14)),
    "two frames before the subject": Patch(GREEN, (0.37, 0.4, 0.43, 0.8), frames=range(12, 14)),
    "one sampled frame before the subject": Patch(GREEN, (0.35, 0.5, 0.41, 0.85), frames=range(10, 11)),
    "first frame": Patch(GREEN, (0.22, 0.5, 0.28, 0.85), frames=range(1)),
    "last frame": Patch(GREEN, (0.45, 0.5, 0.51, 0.85), frames=range(FRAME_COUNT - 1, FRAME_COUNT)),
    "runs past between samples": Patch(GREEN, (-2.1, 0.4, -2.04, 0.8), speed=0.205, frames=range(11, 15)),
    "stands in the way": Patch(GREEN, (0.42, 0.5, 0.47, 0.85)),
    "small and still": Patch(GREEN, (0.9, 0.1, 0.92, 0.15)),
    "small and still for a second": Patch(GREEN, (0.9, 0.8, 0.92, 0.88), frames=range(4, 12)),
    "too small to detect, and stays": Patch(GREEN, (0.9, 0.1, 0.915, 0.135), frames=range(4, FRAME_COUNT)),
    "too small to detect": Patch(GREEN, (0.7, 0.1, 0.715, 0.14), speed=0.005),
}


@pytest.mark.parametrize("bystander", BYSTANDERS.values(), ids=BYSTANDERS)
@pytest.mark.parametrize(
    ("object_class", "subject"), [(VEHICLE, VAN_PATCH), (PERSON, WALKER_PATCH)], ids=[VEHICLE, PERSON]
)
def test_bystander_is_hidden_on_every_frame(measure_visibility, object_class, subject, bystander):
    visibility = measure_visibility([subject, bystander], create_visit(object_class, subject.get_box))
    assert visibility[:, GREEN].max() == 0
    assert np.percentile(visibility[:, subject.channel], 80) > 0.6


@pytest.mark.parametrize("object_class", [VEHICLE, ANIMAL, LEFT_OBJECT, OTHER])
def test_non_person_subject_exempts_no_person(measure_visibility, object_class):
    assert measure_visibility([WALKER_PATCH], create_visit(object_class, WALKER_PATCH.get_box)).max() == 0


def test_everyone_is_hidden_without_a_subject(measure_visibility):
    assert measure_visibility([WALKER_PATCH, BYSTANDERS["stands in the way"]]).max() == 0


def test_lying_subject_is_not_hidden_by_its_person_track(measure_visibility):
    visits = (create_visit(object_class, WALKER_PATCH.get_box) for object_class in (PERSON_LYING, PERSON))
    assert measure_visibility([WALKER_PATCH], *visits)[:, RED].min() > 0.9


def test_companions_on_one_track_are_both_hidden(measure_visibility):
    companion = WALKER_PATCH._replace(channel=GREEN, box=geometry.translate_box(WALKER_PATCH.box, 0.11, 0))
    visit = create_visit(
        PERSON, lambda index: geometry.compute_union_box(WALKER_PATCH.get_box(index), companion.get_box(index))
    )
    assert measure_visibility([WALKER_PATCH, companion], visit).max() == 0


def test_track_with_identity_switch_exempts_only_first_person(measure_visibility):
    first, second = (
        WALKER_PATCH._replace(frames=range(13)),
        WALKER_PATCH._replace(channel=GREEN, frames=range(13, FRAME_COUNT)),
    )
    visibility = measure_visibility([first, second], create_visit(PERSON, WALKER_PATCH.get_box))
    assert visibility[:, GREEN].max() == 0
    assert visibility[:10, RED].min() > 0.9


def test_one_detection_hides_stationary_person_in_all_frames(measure_visibility):
    patch, results = Patch(GREEN, (0.42, 0.5, 0.47, 0.85)), iter([True])
    visibility = measure_visibility([patch], detector=lambda rgb: detect_patches(rgb) if next(results, False) else [])
    assert visibility.max() == 0


def test_static_scene_is_unblurred_and_detector_runs_once_per_crop(measure_visibility):
    crops = []
    visibility = measure_visibility([VAN_PATCH._replace(speed=0)], detector=lambda rgb: crops.append(rgb) or [])
    assert visibility[:, BLUE].min() > 0.9
    assert len(crops) == 1 + len(TILES)
