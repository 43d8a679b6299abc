import pytest

import vadscan
from vadscan.archive.path_parser import parse_path
from vadscan.config.settings import PathPattern

FULL_DATE_PATTERN = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)~(?P<hour>\d\d)(?P<minute>\d\d)"
LAYOUT_WITH_UTC_OFFSET = {"pattern": FULL_DATE_PATTERN + r"~(?P<utc_offset>.+)\.mp4"}


@pytest.mark.parametrize(
    ("layout", "name", "expected"),
    [
        (LAYOUT_WITH_UTC_OFFSET, "20260314~1405~UTC+2.mp4", "2026-03-14T14:05:00+02:00"),
        (LAYOUT_WITH_UTC_OFFSET, "20260314~1405~-05_30.mp4", "2026-03-14T14:05:00-05:30"),
        (LAYOUT_WITH_UTC_OFFSET, "20260314~1405~Z.mp4", "2026-03-14T14:05:00+00:00"),
        ({"pattern": r"x(?P<utc_offset>[-+]\d+)"}, "x+2 20260314_140500.mp4", "2026-03-14T14:05:00+02:00"),
        ({"pattern": "(?P<camera>K1)", "clock": "utc"}, "K1_20260314_140500.mp4", "2026-03-14T14:05:00+00:00"),
        ({"pattern": r"m(?P<minute>\d\d)h(?P<hour>\d\d)"}, "2026-03-14/m05h14.mp4", "2026-03-14T14:05:00"),
    ],
)
def test_every_group_and_the_clock_of_a_path_pattern_are_applied(layout, name, expected):
    starts = parse_path("/archive", name, [PathPattern(**layout)]).time.starts
    assert [start.isoformat() for start in starts.values()] == [expected]


def test_an_unsigned_utc_offset_in_a_path_pattern_is_rejected():
    with pytest.raises(vadscan.VadscanError, match="'0200' is not a UTC offset"):
        parse_path("/archive", "20260314~1405~0200.mp4", [PathPattern(**LAYOUT_WITH_UTC_OFFSET)])
