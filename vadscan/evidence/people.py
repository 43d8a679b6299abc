"""Person detection in sampled frames of an export, and separation of its subject from bystanders."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.file_segment import FileSegment
from vadscan.core.geometry import FULL_FRAME_BOX, Box
from vadscan.evidence import differences
from vadscan.media.frames import Frame
from vadscan.media.remuxer import decode_jpeg, iter_frames_at
from vadscan.models import detr
from vadscan.models.base import DetectFunction
from vadscan.vision.crops import compute_crop_box

# Overlapping 2 x 2 and 3 x 3 grids of crops. Small people are detected only in a tile.
TILES = [
    (x, y, x + side, y + side)
    for count, side in ((2, 0.6), (3, 0.4))
    for x, y in itertools.product(np.linspace(0, 1 - side, count).tolist(), repeat=2)
]

FramePosition = tuple[int, float]  # a segment's index, and an offset in seconds in its file


@dataclass(frozen=True)
class PersonMatchingConfig:
    """Origin: set by judgment."""

    sample_period_s: float = 0.5  # between the frames on which the detector runs
    max_source_height_px: int = 1080  # Larger frames are downscaled before detection.
    min_reference_interval: int = 6  # samples between two reference samples if the scene has changed
    max_reference_interval: int = 20  # samples between two reference samples otherwise
    max_reference_change_fraction: float = (
        0.3  # fraction of changed pixels above which `min_reference_interval` applies
    )
    min_precise_height_fraction: float = 0.3  # of the crop's height; a shorter detection is imprecise
    subject_context_factor: float = 1.6  # size of the crop around the subject, relative to its box
    min_track_iou: float = 0.15  # between the subject's detection and its track
    min_iou_ratio: float = 2.0  # the subject's IoU with its track, divided by that of any other person
    min_duplicate_iou: float = 0.55  # for two detections with similar colors to be one person
    certain_duplicate_iou: float = 0.75  # for two detections to be one person regardless of color
    min_nested_ioa: float = 0.75  # fraction of a box's area within another box, to count as nested in it
    min_height_ratio: float = 0.75  # for a detection to count as being as tall as another
    max_width_ratio: float = 0.8  # for a nested detection to count as narrower than the enclosing one
    max_head_offset_fraction: float = 0.1  # between two detections of one person, as a fraction of their size
    max_color_distance: float = 0.6  # Bhattacharyya distance between two detections of one person
    # fraction of a stationary person's torso pixels that may change between samples
    max_stationary_change_fraction: float = 0.25


CONFIG = PersonMatchingConfig()


class PersonDetection(NamedTuple):
    box: Box
    histogram: np.ndarray  # of the torso's colors
    is_truncated: bool  # by the edge of the searched crop
    is_imprecise: bool  # low confidence, or so small in the crop that the box may be off by the person's width


@dataclass
class Sample:
    """A frame on which the detector has run."""

    position: FramePosition
    reference_index: int  # of the latest sample that was searched in tiles, up to this one
    encoded_image: bytes  # Half an hour of samples would not fit in memory as arrays.
    subject_box: Box | None  # the subject's track, until `separate_subject` narrows it to one person
    people: list[PersonDetection]
    bystanders: list[Box] = field(default_factory=list)

    def decode_image(self) -> np.ndarray:
        return decode_jpeg(self.encoded_image)


def detect_people(
    detect_objects: DetectFunction,
    segments: Sequence[FileSegment],
    locate_subject: Callable[[FramePosition], Box | None],
) -> list[Sample]:
    """Sample `segments`, and detect people in each full frame, around the subject and, in reference samples, in TILES.

    A crop that has not changed since its last detection reuses that result.
    """
    samples: list[Sample] = []
    detection_cache: dict[Box, tuple[differences.Envelope, list[PersonDetection]]] = {}
    reference_index, reference_envelope = 0, None
    for index, (position, frame) in enumerate(_iter_frames(segments)):
        if not samples:
            height, width = frame.to_display_rgb(differences.WORK_HEIGHT_PX).shape[:2]
        rgb = frame.to_display_rgb(CONFIG.max_source_height_px)
        image = differences.create_work_image(rgb, (width, height))
        envelope = differences.build_envelope([image], differences.estimate_tolerance(image))
        changed_fraction = reference_envelope.find_changes(image).mean() / 255 if reference_envelope else 1.0
        interval = (
            CONFIG.min_reference_interval
            if changed_fraction > CONFIG.max_reference_change_fraction
            else CONFIG.max_reference_interval
        )
        if not samples or index - reference_index >= interval:
            reference_index, reference_envelope = index, envelope
        people = []
        for crop in (FULL_FRAME_BOX, *TILES) if index == reference_index else (FULL_FRAME_BOX,):
            slices = geometry.to_pixel_slices(crop, image.shape)
            if crop not in detection_cache or differences.find_contours(
                detection_cache[crop][0].find_changes(image)[slices]
            ):
                detection_cache[crop] = envelope, detect_in_crop(detect_objects, rgb, image, crop)
            people += detection_cache[crop][1]
        if subject_box := locate_subject(position):
            crop = compute_crop_box(subject_box, width / height, CONFIG.subject_context_factor)
            people += detect_in_crop(detect_objects, rgb, image, crop, is_zoomed=True)
        samples.append(Sample(position, reference_index, _encode_image(image), subject_box, people))
    return samples


def _encode_image(rgb: np.ndarray) -> bytes:
    """Encode as JPEG without chroma subsampling, which would make sharp colored edges appear changed."""
    parameters = [cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), parameters)[1].tobytes()


def _iter_frames(segments: Sequence[FileSegment]) -> Iterator[tuple[FramePosition, Frame]]:
    previous = None
    for segment_index, segment in enumerate(segments):
        offsets_s = np.arange(segment.start_s, segment.end_s, CONFIG.sample_period_s).tolist()
        for frame in iter_frames_at(segment, offsets_s + [segment.end_s] * (segment_index == len(segments) - 1)):
            if (position := (segment_index, frame.offset_s)) != previous:
                yield (previous := position), frame


def detect_in_crop(
    detect_objects: DetectFunction, rgb: np.ndarray, image: np.ndarray, crop: Box, *, is_zoomed: bool = False
) -> list[PersonDetection]:
    """Detect people in `crop` of the frame `rgb`, whose work image is `image`.

    `is_zoomed` means that no tighter crop of this region is searched, so small detections are not marked imprecise.
    """
    people = []
    for detection in detect_objects(rgb[geometry.to_pixel_slices(crop, rgb.shape)]):
        if detection.label == "person":
            box = geometry.clip_box(geometry.to_frame_coordinates(detection.box, crop))
            torso = image[geometry.to_pixel_slices(_get_torso(box), image.shape)]
            histogram = cv2.calcHist([torso], [0, 1, 2], None, [4] * 3, [0, 256] * 3).ravel()
            is_truncated = any(
                0.01 < crop_edge < 0.99
                and abs(edge - round(edge)) < 2 * geometry.EDGE_MARGIN_FRACTION
                and round(edge) == index // 2
                for index, (edge, crop_edge) in enumerate(zip(detection.box, crop, strict=True))
            )
            is_small = geometry.get_box_size(detection.box)[1] < CONFIG.min_precise_height_fraction and not is_zoomed
            people.append(
                PersonDetection(
                    box, histogram, is_truncated, is_small or detection.confidence < detr.RELIABLE_CONFIDENCE
                )
            )
    return people


def _get_torso(box: Box) -> Box:
    return geometry.to_frame_coordinates((0.3, 0.15, 0.7, 0.6), box)


def separate_subject(samples: list[Sample], anchor_position: FramePosition, *, keeps_track_box: bool) -> None:
    """Remove the subject from each sample's `people`. If the match is ambiguous, nobody is removed.

    The subject is the person on its track nearest in time to `anchor_position`. A track may switch identity, so in the
    other samples the person on it must match the subject's most recent color histogram.
    """
    anchor_index = sum(sample.position < anchor_position for sample in samples)
    for start_index in sorted(range(len(samples)), key=lambda index: abs(index - anchor_index)):
        if anchor_detection := _match_track(samples[start_index].people, samples[start_index].subject_box):
            break
    else:
        return
    for ordered_samples in (samples[start_index:], samples[:start_index][::-1]):
        previous = anchor_detection
        for sample in ordered_samples:
            candidates = [person for person in sample.people if _has_same_colors(person, previous)]
            if sample.subject_box and (subject := _match_track(candidates, sample.subject_box)):
                sample.people = _remove_subject(sample.people, subject)
                sample.subject_box = (
                    geometry.compute_union_box(subject.box, sample.subject_box) if keeps_track_box else subject.box
                )
                previous = subject
            elif track_box := sample.subject_box:
                is_occupied = any(geometry.compute_ioa(person.box, track_box) >= 0.5 for person in sample.people)
                sample.subject_box = None if is_occupied else track_box


def _remove_subject(people: list[PersonDetection], subject: PersonDetection) -> list[PersonDetection]:
    """Return `people` without the subject's detections, and without the truncated parts of those."""
    subject_boxes = [person.box for person in people if _is_same_person(person, subject)]
    extent = functools.reduce(geometry.compute_union_box, subject_boxes, subject.box)
    return [
        person
        for person in people
        if person.box not in subject_boxes
        and not (person.is_truncated and geometry.compute_ioa(person.box, extent) >= CONFIG.min_nested_ioa)
    ]


def _match_track(people: list[PersonDetection], track_box: Box | None) -> PersonDetection | None:
    """Return the person who fits `track_box` clearly better than anyone else of a similar height."""
    people = [person for person in people if not person.is_imprecise]
    individuals = [person for person in people if not any(_is_wider_duplicate(person, other) for other in people)]
    if not (individuals and track_box):
        return None
    best_match = max(
        individuals, key=lambda person: geometry.compute_iou(person.box, track_box) / (1 + person.is_truncated)
    )
    competing_ious = [
        geometry.compute_iou(person.box, track_box)
        for person in individuals
        if _is_as_tall(person, best_match) and not _is_same_person(person, best_match)
    ]
    min_iou = max(CONFIG.min_track_iou, CONFIG.min_iou_ratio * max(competing_ious, default=0.0))
    return best_match if geometry.compute_iou(best_match.box, track_box) >= min_iou else None


def _has_same_colors(person: PersonDetection, other: PersonDetection) -> bool:
    return cv2.compareHist(person.histogram, other.histogram, cv2.HISTCMP_BHATTACHARYYA) <= CONFIG.max_color_distance


def _is_as_tall(person: PersonDetection, other: PersonDetection) -> bool:
    return geometry.get_box_size(person.box)[1] >= CONFIG.min_height_ratio * geometry.get_box_size(other.box)[1]


def _is_wider_duplicate(person: PersonDetection, other: PersonDetection) -> bool:
    """Return whether `person` is a second detection of `other` that includes luggage or a companion."""
    is_nested = not other.is_truncated and geometry.compute_ioa(other.box, person.box) >= CONFIG.min_nested_ioa
    is_wider = geometry.get_box_size(other.box)[0] < CONFIG.max_width_ratio * geometry.get_box_size(person.box)[0]
    return is_nested and is_wider and _is_as_tall(other, person)


def _is_same_person(person: PersonDetection, subject: PersonDetection) -> bool:
    """Return whether `person` is a duplicate detection of `subject`.

    DETR detects a person in each crop, often several times in one, and sometimes only their upper body.
    """
    iou, (width, height) = geometry.compute_iou(person.box, subject.box), geometry.get_box_size(subject.box)
    if person.is_imprecise:  # If it is someone else, the search around the subject detects them too.
        return iou >= CONFIG.min_track_iou
    if iou >= CONFIG.certain_duplicate_iou or (iou >= CONFIG.min_duplicate_iou and _has_same_colors(person, subject)):
        return True
    is_upper_body = (
        abs(person.box[1] - subject.box[1]) <= CONFIG.max_head_offset_fraction * height
        and abs(geometry.compute_center(person.box)[0] - geometry.compute_center(subject.box)[0])
        <= 2 * CONFIG.max_head_offset_fraction * width
        and not _is_as_tall(person, subject)
    )
    is_part = (person.is_truncated or is_upper_body) and geometry.compute_ioa(
        person.box, subject.box
    ) >= CONFIG.min_nested_ioa
    return is_part or _is_wider_duplicate(person, subject)


def assign_bystanders(samples: list[Sample]) -> None:
    """Set each sample's `bystanders`. A detection is propagated both ways in time while the person is stationary."""
    for sample in samples:
        sample.bystanders = [person.box for person in sample.people]
    for ordered_samples in (samples, samples[::-1]):
        decoded = ((sample, sample.decode_image()) for sample in ordered_samples)
        for (previous, previous_image), (sample, image) in itertools.pairwise(decoded):
            changes = cv2.absdiff(previous_image, image).max(axis=2) > differences.estimate_tolerance(image)
            for box in previous.bystanders:
                is_stationary = (
                    changes[geometry.to_pixel_slices(_get_torso(box), image.shape)].mean()
                    <= CONFIG.max_stationary_change_fraction
                )
                if is_stationary and all(geometry.compute_ioa(box, other) < 0.9 for other in sample.bystanders):
                    sample.bystanders.append(box)
