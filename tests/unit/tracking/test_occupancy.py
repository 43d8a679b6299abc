from datetime import UTC, datetime

import numpy as np

from vadscan.tracking.occupancy import SLOTS_PER_DAY, OccupancyProfile, find_quiet_interval

MONDAY_TIMESTAMP = datetime(2026, 3, 9, tzinfo=UTC).timestamp()


def create_office_profile(day_count):
    """Return a profile that starts on a Monday and has visits from 09:00 to 17:00 on weekdays."""
    has_visit = np.zeros((day_count, SLOTS_PER_DAY), bool)
    has_visit[np.arange(day_count) % 7 < 5, 18:34] = True
    return OccupancyProfile(int(MONDAY_TIMESTAMP // 86_400), np.ones((day_count, SLOTS_PER_DAY), bool), has_visit)


def test_quiet_hours_are_learned_separately_for_weekdays_and_weekends():
    monday = create_office_profile(14).first_day
    assert find_quiet_interval(create_office_profile(14).find_quiet_slots(monday), 6) == (18 * 3600, 8 * 3600)
    assert find_quiet_interval(create_office_profile(14).find_quiet_slots(monday + 5), 24) is None
    assert not create_office_profile(7).find_quiet_slots(monday + 5)[24]  # One other weekend day is too little data.
    assert not create_office_profile(3).find_quiet_slots(monday).any()


def test_unobserved_slots_are_not_classified_as_quiet():
    profile = create_office_profile(14)
    profile.is_observed[:, :12] = False
    assert np.flatnonzero(profile.find_quiet_slots(profile.first_day))[0] == 12
