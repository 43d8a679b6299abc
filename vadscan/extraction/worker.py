"""Extraction of one job's features. This runs in a local or cluster worker."""

import functools
import itertools
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from vadscan.core.clock import TIME_TOLERANCE_S
from vadscan.core.event_duration import EXHAUSTIVE_MIN_EVENT_DURATION
from vadscan.core.feature_set import CROP_FEATURES, TRACK_FEATURES
from vadscan.core.features import FeatureSegment
from vadscan.extraction.crop_embedder import CropEmbedder
from vadscan.extraction.frame_analyzer import FrameAnalyzer
from vadscan.extraction.jobs import ExtractionResult, Job, JobSegment, SubStream
from vadscan.extraction.object_tracker import ObjectTracker
from vadscan.extraction.observation_classifier import MainFrameLoader, ObservationClassifier
from vadscan.extraction.segment_reader import SegmentReading, drain_packets, read_segment
from vadscan.extraction.substream_reader import SubStreamMismatchError, SubStreamReader
from vadscan.extraction.track_classifier import TrackClassifier
from vadscan.media.demuxer import Demuxer, TimedPacket
from vadscan.media.frames import Decoder
from vadscan.media.hardware import SOFTWARE, DecoderSelector
from vadscan.media.sampler import FrameSample, Sampler
from vadscan.models.devices import CPU, DeviceError
from vadscan.utils.errors import UnreadableVideoError
from vadscan.vision.frame_difference import ANALYSIS_PIXEL_COUNT
from vadscan.workers.processes import WATCHDOG_TIMEOUT_S, run_watchdog

OVERLAY_PREVIEW_S = 4.0  # footage at the start of a job that the timestamp overlay detector sees in advance
MAX_PREVIEW_COUNT = 16  # maximum number of samples buffered for that preview

_decoder_selector = DecoderSelector()


def extract_features(job: Job) -> list[ExtractionResult]:
    """Return one result per segment of `job`. The main stream is the fallback for an unusable sub-stream."""
    cv2.setNumThreads(1)
    if not job.needs_frames:
        return [reading.result for reading in _read_without_decoding(job)]
    device = job.device.resolve()
    if device is not job.device and not device.client:
        job.config.models.builtin_detector.prepare()  # A cluster worker converts it before the watchdog starts.
    try:
        results = _process_job(replace(job, device=device))
    except DeviceError:
        if not device.is_optional:
            raise
        job.config.models.builtin_detector.prepare()
        return _process_job(replace(job, device=CPU))
    # A file is reported as damaged only by the software decoder.
    if device.allows_hardware_decoding and _decoder_selector.has_hardware and any(result.problem for result in results):
        return extract_features(replace(job, device=replace(device, allows_hardware_decoding=False)))
    return results


def _process_job(job: Job) -> list[ExtractionResult]:
    if job.sub_stream:
        with suppress(SubStreamMismatchError, UnreadableVideoError):
            return _process_sub_stream(job, job.sub_stream)
    return _process_main_stream(job)


def _read_without_decoding(job: Job) -> list[SegmentReading]:
    with run_watchdog(WATCHDOG_TIMEOUT_S):
        return [read_segment(segment, drain_packets) for segment in job.segments]


def _process_main_stream(job: Job) -> list[ExtractionResult]:
    extractor, readings, sample_bounds = _FeatureExtractor(job), list[SegmentReading](), [0]

    def process_packets(demuxer: Demuxer, packets: Iterator[TimedPacket]) -> Decoder:
        segment = job.segments[len(readings)]
        time_shift_s = elapsed_s - segment.start_s  # from file offsets to job times
        hardware = _decoder_selector.select_decoder(demuxer) if job.device.allows_hardware_decoding else SOFTWARE
        decoder = Decoder(demuxer, fast=True, hardware=hardware)
        samples = extractor.sampler.iter_samples(
            packets, decoder, demuxer.frame_duration_s, segment is job.segments[-1], segment.start_s
        )
        extractor.process_samples((sample, sample.offset_s + time_shift_s) for sample in samples)
        if job.device.allows_hardware_decoding:
            _decoder_selector.record_speed(demuxer, hardware, decoder)
        if not has_samples():
            raise UnreadableVideoError("no frame of it could be decoded")
        return decoder

    def has_samples() -> bool:
        return len(extractor.times_s) > sample_bounds[-1]

    with run_watchdog(WATCHDOG_TIMEOUT_S):
        elapsed_s = 0.0
        for segment in job.segments:
            readings.append(read_segment(segment, process_packets, has_samples))
            sample_bounds.append(len(extractor.times_s))
            elapsed_s += readings[-1].result.covered_s
        return extractor.build_results(readings, sample_bounds)


def _process_sub_stream(job: Job, sub_stream: SubStream) -> list[ExtractionResult]:
    readings = _read_without_decoding(job)
    results = [reading.result for reading in readings]
    if any(result.problem or result.discontinuities for result in results):
        raise SubStreamMismatchError
    with SubStreamReader(sub_stream, results) as reader:
        extractor = _FeatureExtractor(job, reader.get_main_stream_frame)
        with run_watchdog(WATCHDOG_TIMEOUT_S):
            extractor.process_samples(reader.iter_samples(extractor.sampler, job.config.min_event_duration))
            segment_indexes = [reader.locate_time(time_s)[0] for time_s in extractor.times_s]
            sample_bounds = np.searchsorted(segment_indexes, range(len(readings) + 1))
            if not np.diff(sample_bounds).all():
                raise SubStreamMismatchError
            return extractor.build_results(readings, sample_bounds.tolist())


class _FeatureExtractor:
    """Passes a job's samples through the frame analyzer, which also tracks objects, and then the crop embedder."""

    def __init__(self, job: Job, load_main_frame: MainFrameLoader | None = None) -> None:
        config, models = job.config, job.config.models
        user_detector = models.user_detector.load(job.device) if models.user_detector else None
        self._encoder = models.encoder.load_image_encoder(job.device)
        classifier = ObservationClassifier(
            self._encoder,
            functools.partial(models.builtin_detector.load, job.device),
            job.class_embeddings,
            job.mask,
            load_main_frame,
        )
        self._tracker = ObjectTracker(TrackClassifier(classifier), job.mask, _compute_first_track_id(job.segments[0]))
        self._analyzer = FrameAnalyzer(self._tracker, job.mask, user_detector)
        is_unbounded = config.min_event_duration == EXHAUSTIVE_MIN_EVENT_DURATION
        self._embedder = CropEmbedder(self._encoder, job.mask, job.duration_s, is_unbounded=is_unbounded)
        self.sampler = Sampler(1 / config.samples_per_s, config.min_event_duration, self._analyzer)
        self.times_s: list[float] = []  # the job time of each sample

    def process_samples(self, samples: Iterator[tuple[FrameSample, float]]) -> None:
        """Analyze (sample, job time) pairs.

        The job's first samples are previewed, so that a timestamp overlay is detected before it counts as activity.
        """
        previewed_samples = []
        for sample, time_s in itertools.islice(samples, 0 if self.times_s else MAX_PREVIEW_COUNT):
            self._analyzer.preview_sample(sample, time_s)
            previewed_samples.append((sample, time_s))
            if time_s > OVERLAY_PREVIEW_S:
                break
        for sample, time_s in itertools.chain(
            (previewed_samples.pop(0) for _ in range(len(previewed_samples))), samples
        ):
            self._embedder.add_sample(self._analyzer.analyze_sample(sample, time_s))
            self.times_s.append(time_s)

    def build_results(self, readings: list[SegmentReading], sample_bounds: list[int]) -> list[ExtractionResult]:
        """Split the samples and tracks among the continuous intervals of each segment.

        Segment i has the samples from `sample_bounds[i]` up to `sample_bounds[i + 1]`.
        """
        if not self.times_s:
            return [reading.result for reading in readings]
        features, tracks = self._embedder.build_features(), self._tracker.build_tracks(self.times_s[-1])
        times_s, offsets_s = np.array(self.times_s), features.samples["offset_s"]
        sample_indexes, results = np.arange(len(times_s)), []
        for (result, intervals), (start, stop) in zip(readings, itertools.pairwise(sample_bounds), strict=True):
            crop_segments, track_segments = [], []
            for start_s, end_s in intervals:
                is_selected = (start <= sample_indexes) & (sample_indexes < stop)
                is_selected &= (start_s <= offsets_s + TIME_TOLERANCE_S) & (offsets_s + TIME_TOLERANCE_S < end_s)
                if is_selected.any():
                    crop_segments.append(FeatureSegment(start_s, end_s, features.select_samples(is_selected)))
                    track_segments.append(
                        FeatureSegment(start_s, end_s, tracks.select_samples(is_selected, times_s, offsets_s))
                    )
            frame_features = {CROP_FEATURES: crop_segments, TRACK_FEATURES: track_segments} if crop_segments else {}
            results.append(
                replace(result, features=result.features | frame_features, precision=self._encoder.precision)
            )
        return results


def _compute_first_track_id(segment: JobSegment) -> int:
    """Return a hash of `segment` as the first track ID, so that adjacent jobs use different IDs."""
    return zlib.crc32(f"{segment.path.name} {segment.start_s}".encode(errors="replace")) // 2


def check_decoding(segment: JobSegment) -> bool:
    """Decode `segment` without running a model. If the worker survives, the file did not cause its crash."""

    def decode_packets(demuxer: Demuxer, packets: Iterator[TimedPacket]) -> Decoder:
        for frame in (decoder := Decoder(demuxer, fast=True)).iter_frames(packets):
            frame.to_gray(ANALYSIS_PIXEL_COUNT)
        return decoder

    with run_watchdog(WATCHDOG_TIMEOUT_S):
        read_segment(segment, decode_packets)
    return True
