"""Blurring of everyone except the subject.

The detector runs only on sampled frames, so a pixel stays unblurred only if it matches a sample. Outside the subject it
must be unchanged in all nearby samples and in their reference sample. Inside, optical flow must map it to a pixel of
the previous or next sample.
"""

import bisect
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vadscan.core import geometry
from vadscan.core.file_segment import FileSegment
from vadscan.core.geometry import Box
from vadscan.core.video import VideoSegment
from vadscan.core.visit import CYCLIST, OTHER, PERSON, PERSON_LYING, Visit
from vadscan.evidence import differences, people
from vadscan.evidence.people import FramePosition, Sample
from vadscan.models.base import DetectFunction
from vadscan.vision.crops import compute_crop_box

PERSON_CLASSES = (PERSON, CYCLIST, PERSON_LYING)


@dataclass(frozen=True)
class BlurConfig:
    """Origin: set by judgment."""

    track_extension_s: float = 0.3  # A track's box also applies this long before and after each of its segments.
    bystander_padding_fraction: float = 0.15  # padding of a blurred box, relative to its size
    subject_padding_fraction: float = 0.08  # padding of the subject's unblurred box, relative to its size
    flow_padding_fraction: float = 0.2  # padding of the subject's box for optical flow, relative to its size
    max_padding_fraction: float = 0.04  # padding of a blurred region, relative to the frame's size
    max_boxed_area_fraction: float = (
        0.15  # of the frame's area; a larger change is blurred by contour, not by bounding box
    )
    min_intruder_fraction: float = (
        0.03  # of the subject's area; the detector does not run on a smaller unexplained region
    )
    intruder_context_factor: float = 2.5  # size of the detector's crop, relative to the unexplained regions
    max_block_count: int = 5  # blocks per side of a blurred box
    min_block_fraction: float = 0.03  # block size, relative to the frame's shorter side
    min_same_track_iou: float = 0.4  # between a person's track and a lying person's, to count as the same person
    nearby_sample_count: int = 2  # samples on each side of a frame that it is compared with


CONFIG = BlurConfig()


class BystanderBlur:
    def __init__(
        self,
        segments: Sequence[VideoSegment],
        file_segments: Sequence[FileSegment],
        visits: Sequence[Visit],
        subject: Visit | None,
        detect_objects: DetectFunction,
    ) -> None:
        """`visits` must be all visits that the scan found in `segments`."""
        self._segments, self._subject, self._detect_objects = segments, subject, detect_objects
        self._tracks = [visit for visit in visits if visit.kind in (*PERSON_CLASSES, OTHER) and visit is not subject]
        self._samples = people.detect_people(
            detect_objects, file_segments, lambda position: self._get_track_box(subject, position)
        )
        self._has_person_subject = subject is not None and subject.kind in PERSON_CLASSES
        if subject and self._has_person_subject:
            video_ids = [segment.video_id for segment in segments]
            segment_index = video_ids.index(subject.best_video_id) if subject.best_video_id in video_ids else 0
            people.separate_subject(
                self._samples, (segment_index, subject.best_s), keeps_track_box=subject.kind == CYCLIST
            )
        people.assign_bystanders(self._samples)
        self._load_interval = functools.lru_cache(maxsize=1)(self._build_interval)

    def blur_frame(self, rgb: np.ndarray, position: FramePosition) -> None:
        """Blur `rgb`, the (height, width, 3) frame at `position`, in place."""
        next_index = bisect.bisect_right(self._samples, position, key=lambda sample: sample.position)
        nearby_samples, adjacent_samples, envelope = self._load_interval(next_index)
        image = differences.create_work_image(rgb, envelope.low.shape[1::-1])
        track_boxes = self._list_track_boxes(position)
        detected_boxes = [box for sample in nearby_samples for box in sample.bystanders]
        original = rgb.copy()
        for contour in differences.find_contours(envelope.find_changes(image)):
            _blur_contour(rgb, contour)
        _blur_boxes(rgb, detected_boxes + track_boxes)
        subject_samples = [(sample, sample_image) for sample, sample_image in adjacent_samples if sample.subject_box]
        if subject_samples and self._get_track_box(self._subject, position):
            subject_box = _interpolate_subject([sample for sample, _ in subject_samples], position)
            slices = geometry.to_pixel_slices(
                geometry.clip_box(geometry.pad_box(subject_box, CONFIG.subject_padding_fraction)), rgb.shape
            )
            intruder_boxes = _find_intruders(image, subject_box, subject_samples)
            if self._has_person_subject:  # People follow each other closely, so older boxes would hide the subject.
                detected_boxes = [box for sample, _ in adjacent_samples for box in sample.bystanders]
            else:
                unexplained_boxes = [
                    box
                    for box in intruder_boxes
                    if all(geometry.compute_ioa(box, other) < 0.5 for other in detected_boxes)
                ]
                intruder_boxes += _detect_intruders(
                    self._detect_objects, original, image, subject_box, unexplained_boxes
                )
            _blur_boxes(original, intruder_boxes + detected_boxes + track_boxes)
            rgb[slices] = original[slices]

    def _build_interval(
        self, next_index: int
    ) -> tuple[list[Sample], list[tuple[Sample, np.ndarray]], differences.Envelope]:
        """Return the samples near `next_index`, the two adjacent ones with their images, and the envelope."""
        window = range(len(self._samples))[
            max(0, next_index - CONFIG.nearby_sample_count) : next_index + CONFIG.nearby_sample_count
        ]
        indices = sorted({*window, self._samples[max(0, next_index - 1)].reference_index})
        images = {index: self._samples[index].decode_image() for index in indices}
        adjacent_samples = [
            (self._samples[index], images[index]) for index in (next_index - 1, next_index) if index in images
        ]
        nearby_samples = [self._samples[index] for index in window]
        occlusions = [
            (box := self._samples[index].subject_box) and geometry.pad_box(box, CONFIG.subject_padding_fraction)
            for index in indices
        ]
        tolerance = differences.estimate_tolerance(adjacent_samples[0][1])
        return (
            nearby_samples,
            adjacent_samples,
            differences.build_envelope(list(images.values()), tolerance, occlusions),
        )

    def _get_track_box(self, visit: Visit | None, position: FramePosition) -> Box | None:
        (segment_index, offset_s), elapsed_s = position, 0.0
        for segment in visit.segments if visit else ():
            is_within = (
                segment.start_s - CONFIG.track_extension_s <= offset_s <= segment.end_s + CONFIG.track_extension_s
            )
            if visit and is_within and segment.video_id == self._segments[segment_index].video_id:
                return geometry.clip_box(visit.interpolate_boxes(np.array([elapsed_s + offset_s - segment.start_s]))[0])
            elapsed_s += segment.length_s
        return None

    def _list_track_boxes(self, position: FramePosition) -> list[Box]:
        """Return the boxes of all tracks except the subject's. A lying person has both a visit and an event track."""
        subject, subject_box = self._subject, self._get_track_box(self._subject, position)
        track_boxes = []
        for visit in self._tracks:
            if box := self._get_track_box(visit, position):
                is_same_person = subject and subject_box and {subject.kind, visit.kind} == {PERSON, PERSON_LYING}
                if not (
                    is_same_person
                    and subject_box
                    and geometry.compute_iou(box, subject_box) >= CONFIG.min_same_track_iou
                ):
                    track_boxes.append(box)
        return track_boxes


def _interpolate_subject(samples: list[Sample], position: FramePosition) -> Box:
    segment_samples = [sample for sample in samples if sample.position[0] == position[0]] or samples[:1]
    offsets_s = [sample.position[1] for sample in segment_samples]
    edges = np.transpose([sample.subject_box for sample in segment_samples])
    return geometry.round_box(np.interp(position[1], offsets_s, edge) for edge in edges)


def _find_intruders(
    image: np.ndarray, subject_box: Box, adjacent_samples: list[tuple[Sample, np.ndarray]]
) -> list[Box]:
    """Return the regions around the subject whose pixels match none of `adjacent_samples`."""
    crop = geometry.clip_box(geometry.pad_box(subject_box, CONFIG.flow_padding_fraction))
    # Smaller regions are optical flow errors. Upscaling a small subject also enlarges those errors.
    kernel_size = max(3, round(2 * differences.FLOW_SIZE_PX / max(8, geometry.get_box_size(crop)[1] * len(image))))
    mask: np.ndarray = np.full((differences.FLOW_SIZE_PX,) * 2, 255, np.uint8)
    for sample, reference in adjacent_samples:
        assert sample.subject_box
        tolerance = differences.estimate_tolerance(reference)
        # The subject has moved with its box, and the background has not.
        for box in (geometry.clip_box(geometry.pad_box(sample.subject_box, CONFIG.flow_padding_fraction)), crop):
            mask &= differences.find_unexplained_pixels(image, crop, reference, box, sample.bystanders, tolerance)
            mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((kernel_size | 1,) * 2, np.uint8))
            if not mask.any():
                return []
    return [
        geometry.to_frame_coordinates(differences.get_bounding_box(contour), crop)
        for contour in differences.find_contours(mask)
    ]


def _detect_intruders(
    detect_objects: DetectFunction, rgb: np.ndarray, image: np.ndarray, subject_box: Box, regions: list[Box]
) -> list[Box]:
    """Detect people in the large `regions`. A person may extend beyond a region where colors match the subject's."""
    large_regions = [
        region
        for region in regions
        if geometry.compute_area(region) >= CONFIG.min_intruder_fraction * geometry.compute_area(subject_box)
    ]
    if not large_regions:
        return []
    crop = compute_crop_box(
        functools.reduce(geometry.compute_union_box, large_regions),
        rgb.shape[1] / len(rgb),
        CONFIG.intruder_context_factor,
    )
    return [
        geometry.pad_box(person.box, CONFIG.bystander_padding_fraction)  # No box from another sample extends this one.
        for person in people.detect_in_crop(detect_objects, rgb, image, crop)
        if any(geometry.compute_intersection_area(person.box, region) for region in large_regions)
    ]


def _blur_contour(rgb: np.ndarray, contour: np.ndarray) -> None:
    """Blur the bounding box of `contour`. If that is large, and so may be mostly static, blur the padded contour."""
    box = differences.get_bounding_box(contour)
    if geometry.compute_area(box) <= CONFIG.max_boxed_area_fraction:
        _blur_boxes(rgb, [box])
        return
    blurred, mask = rgb.copy(), np.zeros(rgb.shape[:2], np.uint8)
    _blur_boxes(blurred, [box])
    polygons = [np.rint(contour * rgb.shape[1::-1]).astype(np.int32)]
    cv2.fillPoly(mask, polygons, 255)
    cv2.polylines(mask, polygons, True, 255, round(2 * CONFIG.max_padding_fraction * min(mask.shape)))
    cv2.copyTo(blurred, mask, rgb)


def _blur_boxes(rgb: np.ndarray, regions: list[Box]) -> None:
    """Downscale each region of `rgb` to a few blocks in place, so that no detail can be recovered."""
    min_block_size = CONFIG.min_block_fraction * min(rgb.shape[:2])
    for region in dict.fromkeys(regions):
        padding = min(
            CONFIG.bystander_padding_fraction,
            CONFIG.max_padding_fraction / max(math.sqrt(geometry.compute_area(region)), CONFIG.max_padding_fraction),
        )
        pixels = rgb[geometry.to_pixel_slices(geometry.clip_box(geometry.pad_box(region, padding)), rgb.shape)]
        block_counts = [int(np.clip(side // min_block_size, 1, CONFIG.max_block_count)) for side in pixels.shape[1::-1]]
        blocks = cv2.resize(pixels, block_counts, interpolation=cv2.INTER_AREA)
        pixels[:] = cv2.resize(blocks, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
