"""The choice between hardware and software decoding. The software decoder stands in for the hardware."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import synthetic_video

from vadscan.media import hardware
from vadscan.media.demuxer import Demuxer
from vadscan.media.hardware import SOFTWARE, DecoderSelector


@pytest.fixture
def demuxer(tmp_path):
    with Demuxer(synthetic_video.write_video(tmp_path / "a.mp4", 4)) as demuxer:
        yield demuxer


@pytest.fixture
def simulate_hardware(monkeypatch):
    """A function that installs a hardware decoder, and returns the list of the device types that were tried."""

    def install_decoder(gray_offset, packet_s):
        run_trial, tried_types = hardware._run_trial, []

        def run_simulated_trial(demuxer, device_type):
            tried_types.append(device_type)
            trial = run_trial(demuxer, SOFTWARE)
            images = [image - np.uint8(gray_offset) for image in trial.images]
            return trial._replace(images=images, packet_s=packet_s) if device_type else trial._replace(packet_s=1.0)

        monkeypatch.setattr(hardware, "hwdevices_available", lambda: ["drm", "vaapi"])
        monkeypatch.setattr(hardware, "_run_trial", run_simulated_trial)
        return tried_types

    return install_decoder


@pytest.mark.parametrize(("gray_offset", "packet_s", "expected"), [(0, 0.5, "vaapi"), (9, 0.5, None), (0, 2, None)])
def test_hardware_decoder_is_selected_only_if_it_matches_software_and_is_faster(
    demuxer, simulate_hardware, gray_offset, packet_s, expected
):
    tried_types, selector = simulate_hardware(gray_offset, packet_s), DecoderSelector()
    assert [selector.select_decoder(demuxer) for _ in range(2)] == [expected] * 2
    assert tried_types == ["vaapi", SOFTWARE]


def test_hardware_decoder_that_slows_down_is_replaced_by_software(demuxer, simulate_hardware):
    simulate_hardware(0, 0.5)
    selector = DecoderSelector()
    selector.record_speed(demuxer, selector.select_decoder(demuxer), SimpleNamespace(decoding_s=200, packet_count=100))
    assert selector.select_decoder(demuxer) is SOFTWARE


def test_device_that_cannot_be_opened_selects_software(demuxer, monkeypatch):
    monkeypatch.setattr(hardware, "DEVICE_TYPES", ("absent",))
    monkeypatch.setattr(hardware, "hwdevices_available", lambda: ["absent"])
    assert DecoderSelector().select_decoder(demuxer) is SOFTWARE
