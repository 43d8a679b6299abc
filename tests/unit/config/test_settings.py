from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import vadscan
from vadscan.config.settings import load_settings

GATE_ZONES_TOML = "[cameras.gate.zones]\nyard = [[0, 0], [1, 0], [1, 1]]\nfence = [[0, 0], [1, 1]]\n"
PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("timezone = 'Mars/Base'", "timezone: unknown time zone"),
        ("time_zon = 'UTC'", "time_zon: unknown key"),
        ("[cameras.gate]\nignore = [[0, 0, 200, 100]]", "cameras.gate.ignore.1: a zone is"),
        ("[[layouts]]\npattern = '(?P<yr>.)'", "unknown group 'yr'"),
        ("\n\ntimezone = UTC", "line 3"),
    ],
)
def test_settings_error_identifies_the_invalid_entry(tmp_path, text, expected_message):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(vadscan.VadscanError, match=expected_message):
        load_settings(tmp_path)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[[rules]]\nwhat = 'person'", "rules.1.name: this is needed"),
        ("[[rules]]\nname = 'a'\n[[rules]]\nname = 'b'\nwhat = 'ghost'", "rules.2.what: 'ghost' is not one of: person"),
        ("[[rules]]\nname = 'a'\nlonger_than = 'a while'", "rules.1.longer_than: 'a while' is not a length of time"),
        ("[[rules]]\nname = 'a'\nhours = '25-3'", "rules.1.hours: cannot read '25-3'"),
        ("[[rules]]\nname = 'a'\ndays = 'S'", "rules.1.days: cannot read 'S'"),
        ("[[rules]]\nname = 'a'\nwho = 'person'", "rules.1.who: unknown key"),
        ("[rules]\nname = 'a'", "rules: this must be a list; a table in a list needs double brackets"),
        (
            f"{GATE_ZONES_TOML}[[rules]]\nname = 'a'\nzone = 'lawn'",
            "rules.1.zone: no zone is called 'lawn'; there are: fence, yard",
        ),
        (
            f"{GATE_ZONES_TOML}[[rules]]\nname = 'a'\nzone = 'fence'",
            "rules.1.zone: 'fence' is a line, so write crosses",
        ),
        (
            f"{GATE_ZONES_TOML}[[rules]]\nname = 'a'\ncamera = 'door'\ncrosses = 'fence'",
            "rules.1.crosses: no zone is called",
        ),
        (
            "[cameras.gate.zones]\nyard = [[10, 20], [300, 20], [300, 400]]",
            "cameras.gate.zones.yard: points run from 0 to 1",
        ),
        ("[cameras.gate]\nonly = 'yard'", "cameras.gate.only: no zone is called 'yard'"),
        ("open = 'sometimes'", "open: cannot read 'sometimes'"),
    ],
)
def test_an_invalid_setting_is_reported_with_its_key(tmp_path, text, expected_message):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(vadscan.VadscanError) as raised:
        load_settings(tmp_path)
    assert expected_message in str(raised.value)


NOW = datetime(2026, 3, 16, 9, 30, tzinfo=PARIS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open = 'Mon-Fri 9-12, 1-5'", "'1-5' is ambiguous"),
        ("open = 'Mon-Fri 9-12, 6-9'", "'6-9' is ambiguous"),
        ("open = '9-17 Mon-Fri, Sat 10-14'", "which days have which hours"),
        ("open = 'Mon-Fri 9-17, closed 12-13'", "which days have which hours"),
        ("open = 'Mon-Fri 9-17; Sat'", "some days have no hours"),
        ("open = 'Mon-Fri 9-17; 18-20'", "need their own days"),
        ("open = 'Mon-Fri 9-17; Wed 18-20'", "Wednesday has conflicting hours"),
        ("open = 'Sun 9-17; Sun closed'", "Sunday has conflicting hours"),
        ("open = 'Sun closed'", "no open days"),
        ("open = 'Mon-Fri 24/7'", "names a day twice"),
        ("open = 'Fri 24:00-06:00'", "cannot start at 24:00"),
        ("open = ''", "open: cannot read ''"),
        ("open = 08:00:00", "open: cannot read '08:00:00'"),
        ("timezone = 'UTC+5:30'", "timezone: the UTC offset 'UTC+5:30' is not in whole hours"),
        ("cameras.a.clock_offset_s = true", "clock_offset_s: 'True' is not a length of time"),
        ("rules = [{name = 'a', days = 'Mon 9-17', hours = '22-06'}]", "rules.1.hours: days holds hours too"),
        ("novelty.window_s = '3 min'", "window_s: Input should be less than or equal to 120, not "),
        ("rules = [{name = 'a', camera = 'door', zone = 'b'}]", "[cameras] has no 'door'"),
        ("rules = [{name = 'a', days = 'Sat', hours = 'Mon 22-06'}]", "could never apply"),
        ("rules = [{name = 'a', longer_than = '1:30'}]", "hours:minutes or minutes:seconds"),
        ("rules = [{name = 'a', longer_than = '1h 30'}]", "each have a unit"),
        ("rules = [{name = 'a', longer_than = '1,000s'}]", "'1,000' is ambiguous"),
        ("rules = [{name = 'a', longer_than = '2 months'}]", "no fixed length"),
        ("rules = [{name = 'a', longer_than = -5}]", "'-5' is not a length of time"),
        ("layouts = [{pattern = '(?P<year>.)(?P<month>.)(?P<day>.)(?P<minute>.)'}]", "needs the group 'hour'"),
    ],
)
def test_a_settings_error_names_its_cause(tmp_path, text, message):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(vadscan.VadscanError) as raised:
        load_settings(tmp_path)
    assert message in str(raised.value)


def test_settings_accept_utc_offsets_signed_durations_and_toml_times(tmp_path):
    (tmp_path / "settings.toml").write_text(
        "timezone = 'UTC+2'\ncameras.a.clock_offset_s = '-1m 35s'\nrules = [{name = 'a', longer_than = 00:01:30}]"
    )
    settings = load_settings(tmp_path)
    assert settings.resolved_timezone.utcoffset(NOW) == timedelta(hours=2)
    assert (settings.cameras["a"].clock_offset_s, settings.rules[0].longer_than) == (-95, 90)
