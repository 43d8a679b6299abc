"""Estimation of a scan's run time."""

from dataclasses import dataclass

from vadscan.core.video import VideosById
from vadscan.extraction.jobs import Job


@dataclass(frozen=True)
class ScanCostConfig:
    """Origin: benchmarks/speed.py."""

    # Costs are in seconds of one core, from benchmarks/speed.py.
    idle_s_per_megapixel: float = 0.00036  # for idle footage, on a processor with VNNI
    busy_s_per_megapixel: float = 0.001  # for busy footage, on a processor without VNNI
    startup_s: float = 2.0  # fixed cost of a scan
    # Each job begins with full token buckets, and a short recording has as many verifications as a long one.
    initial_burst_s: float = 20.0  # footage at the start of each job that has this extra cost
    burst_inference_s_per_s: float = 0.6  # extra inference time per second of that footage
    inference_s_per_sample: float = 0.04  # inference time per sample of busy footage


CONFIG = ScanCostConfig()


def estimate_scan_time_s(jobs: list[Job], videos: VideosById, worker_count: int) -> tuple[float, float]:
    """Return the estimated run time in seconds if all footage is idle, and if all of it is busy."""
    segments = ((videos[segment.video_id].media, segment.duration_s) for job in jobs for segment in job.segments)
    megapixels = sum(media.pixel_count / 1e6 * duration_s / media.frame_duration_s for media, duration_s in segments)
    burst_s = sum(min(CONFIG.initial_burst_s, job.duration_s) for job in jobs)
    sample_count = sum(job.duration_s * job.config.samples_per_s for job in jobs)
    inference_s = burst_s * CONFIG.burst_inference_s_per_s + sample_count * CONFIG.inference_s_per_sample
    core_count = max(1, min(worker_count, len(jobs)))
    idle_s, busy_s = megapixels * CONFIG.idle_s_per_megapixel, megapixels * CONFIG.busy_s_per_megapixel + inference_s
    return CONFIG.startup_s + idle_s / core_count, CONFIG.startup_s + busy_s / core_count
