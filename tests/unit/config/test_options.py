import json
from pathlib import Path

import pytest

import vadscan
from vadscan.config.options import PERSISTED_OPTIONS, ScanOptions

NON_DEFAULT_OPTIONS = {
    "normal": "/normal",
    "model": "ViT-L/14",
    "detector": "/weights.pt",
    "samples_per_second": 5.0,
    "shortest_event": 3.0,
    "exhaustive": True,
    "sound": False,
}


@pytest.mark.parametrize("value", ["default", "None"])
@pytest.mark.parametrize("name", PERSISTED_OPTIONS)
def test_a_reset_changes_only_its_option(name, value):
    options = ScanOptions(**{name: value}).merge_with_previous(NON_DEFAULT_OPTIONS)
    expected = NON_DEFAULT_OPTIONS | {name: PERSISTED_OPTIONS[name]}
    assert {key: getattr(options, key) for key in PERSISTED_OPTIONS} == expected


@pytest.mark.parametrize("model", ["./default", "local-dir:default", Path("default")])
def test_persisted_paths_are_absolute(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "default").mkdir()
    options = ScanOptions(normal=Path("none"), detector="a.pt", model=model)
    stored = json.loads(json.dumps(options.merge_with_previous({}).get_persisted_values()))
    assert [stored[name] for name in ("normal", "detector", "model")] == [
        str(tmp_path.resolve() / name) for name in ("none", "a.pt", "default")
    ]


def test_numeric_options_accept_strings():
    options = ScanOptions(samples_per_second="0,5", shortest_event="500 ms").merge_with_previous({"exhaustive": True})
    assert (options.samples_per_second, options.shortest_event, options.exhaustive) == (0.5, 0.5, False)


def test_a_boolean_option_rejects_a_string():
    with pytest.raises(vadscan.UsageError, match="sound must be True, False"):
        ScanOptions(sound="no")
