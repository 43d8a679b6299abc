"""Matching of visits against the rules in the settings."""

import functools

import numpy as np

from vadscan.config.settings import CameraSettings, Rule
from vadscan.core import polygons
from vadscan.core.clock import TimeZone
from vadscan.core.visit import (
    Visit,
)
from vadscan.events.camera_visits import (
    CameraVisits,
    VisitEvent,
    find_offset_nearest_best,
    format_kind_and_time,
    resample_visit,
)
from vadscan.events.schedules import OUTSIDE_OPENING_HOURS
from vadscan.scoring.peaks import STRONG
from vadscan.storage.visits import save_rule_misses
from vadscan.utils.formatting import format_duration, hash_values

RULE_PREFIX = "rule: "


def is_rule_trigger(trigger: str) -> bool:
    """Return whether `trigger` comes from the user's settings. Such incidents are never suppressed."""
    return trigger == OUTSIDE_OPENING_HOURS or trigger.startswith(RULE_PREFIX)


def match_rules(visits: CameraVisits, rule_miss_cache: dict[str, np.ndarray]) -> list[VisitEvent]:
    """Return the rule matches. A visit that matches no rule is not checked again until it or the rules change."""
    key = hash_values(visits.rules, visits.settings.zones, visits.timezone)
    is_unchecked = ~np.isin(visits.ids, rule_miss_cache.get(key, ()))
    events, checked_ids = [], set()
    for rule in visits.rules:
        mask = (
            visits.prefilter_by_time(functools.partial(rule.schedule.contains_timestamps, timezone=visits.timezone))
            if rule.schedule
            else visits.is_in_scope
        )
        for visit in visits.load(rule.what, mask & is_unchecked & (visits.durations_s >= rule.longer_than)):
            checked_ids.add(visit.id)
            if event := match_rule(rule, visit, visits.settings, visits.timezone):
                events.append(event)
    save_rule_misses(visits.db, key, checked_ids - {event.visit.id for event in events})
    return events


def match_rule(rule: Rule, visit: Visit, camera_settings: CameraSettings, timezone: TimeZone) -> VisitEvent | None:
    offsets_s, point_indexes = resample_visit(visit)
    anchor_points = visit.anchor_points[point_indexes]
    is_match = np.isin(point_indexes, visit.get_unparked_indexes()) | (rule.longer_than > 0)
    area, line = (name and camera_settings.get_zone(name) for name in (rule.zone, rule.crosses))
    if (rule.zone and not area) or (rule.crosses and not line) or (rule.schedule and visit.start_timestamp is None):
        return None
    if area:
        is_match &= polygons.contains_points(area, anchor_points)
    if rule.schedule:
        is_match &= rule.schedule.contains_timestamps((visit.start_timestamp or 0) + offsets_s, timezone)
    matched_duration_s = float(np.diff(offsets_s)[is_match[:-1] & is_match[1:]].sum())
    if line:
        is_match &= polygons.find_crossings(line, anchor_points)
    if not is_match.any() or (rule.longer_than and matched_duration_s <= rule.longer_than):
        return None
    description_parts = [format_kind_and_time(visit, offsets_s[is_match][0], timezone)]
    if line:
        description_parts.append(f"crossing {rule.crosses}")
    if area:
        description_parts.append(f"in {rule.zone}")
    if matched_duration_s >= 1 and not line:
        description_parts.append(f"for {format_duration(matched_duration_s)}")
    return VisitEvent(
        visit,
        find_offset_nearest_best(visit, offsets_s[is_match]),
        rule.name,
        ", ".join(description_parts),
        STRONG,
        is_rule=True,
    )
