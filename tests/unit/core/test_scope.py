from datetime import datetime

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vadscan.core.scope import Scope, parse_hours
from vadscan.core.video import MediaInfo, StartTime, VideoRecord


@given(st.integers(0, 23), st.integers(0, 23), st.integers(0, 200_000), st.integers(1, 20_000))
def test_hours_filter_follows_local_time_across_daylight_saving_change(start_hour, end_hour, start_s, duration_s):
    end_hour += start_hour == end_hour
    scope = Scope(hours=parse_hours(f"{start_hour}:00-{end_hour:02}"))
    video = VideoRecord(
        1, "a", media=MediaInfo(duration_s), start=StartTime(1774650000.0 + start_s, timezone_name="Europe/Paris")
    )
    offsets_s = np.append(np.arange(0.0, duration_s, 600), duration_s - 0.5)
    hours = [datetime.fromisoformat(video.format_iso(offset_s)).hour for offset_s in offsets_s]
    expected_mask = [
        start_hour <= hour < end_hour if start_hour < end_hour else hour >= start_hour or hour < end_hour
        for hour in hours
    ]
    assert scope.contains_offsets(video, offsets_s).tolist() == expected_mask
    assert scope.overlaps_video(video) == any(expected_mask)
