"""A GPU or a hardware decoder that fails during a scan."""

import pytest
from helpers import synthetic_video
from helpers.outputs import query_database
from helpers.scans import scan_archive
from helpers.stub_models import StubEncoder

from vadscan.extraction import worker
from vadscan.media.frames import Decoder
from vadscan.media.hardware import DecoderSelector
from vadscan.models.accelerator import Accelerator
from vadscan.models.devices import CPU, Device, DeviceError
from vadscan.models.image_encoder import ImageEncoder


@pytest.fixture
def scan_with_device(tmp_path, monkeypatch):
    synthetic_video.write_video(tmp_path / "archive" / "a.mp4", 10, synthetic_video.create_fire(3, 7))

    def scan_fire(device):
        monkeypatch.setattr(Accelerator, "get_device", lambda *_: device)
        return scan_archive(tmp_path)

    return scan_fire


@pytest.fixture
def failing_gpu(monkeypatch):
    def raise_device_error(images):
        raise DeviceError("the GPU failed")

    load_encoder, gpu_encoder = StubEncoder.load_image_encoder, ImageEncoder(raise_device_error, 64, 8, 8, "float16")
    monkeypatch.setattr(
        StubEncoder,
        "load_image_encoder",
        lambda stub, device: load_encoder(stub, CPU) if device is CPU else gpu_encoder,
    )


def test_tasks_are_repeated_on_the_cpu_if_an_automatically_selected_gpu_fails(scan_with_device, failing_gpu, tmp_path):
    assert [incident.kind for incident in scan_with_device(Device("cuda", is_optional=True)).standing_out] == [
        "fire or explosion"
    ]
    assert query_database(tmp_path / "out", "select distinct precision from progress") == [("float32",)]


def test_failure_of_a_requested_gpu_is_an_error_and_blames_no_file(scan_with_device, failing_gpu, tmp_path):
    with pytest.raises(DeviceError, match="the GPU failed"):
        scan_with_device(Device("cuda"))
    assert not query_database(tmp_path / "out", "select * from files")


def test_errors_of_a_hardware_decoder_do_not_mark_the_file_as_damaged(scan_with_device, monkeypatch, tmp_path):
    decode_packet, hardware_packets = Decoder.decode_packet, []

    def decode_unless_hardware(decoder, timed_packet):
        return (
            hardware_packets.append(timed_packet) or [] if decoder._hardware else decode_packet(decoder, timed_packet)
        )

    monkeypatch.setattr(worker, "_decoder_selector", DecoderSelector())
    monkeypatch.setattr("vadscan.media.hardware._try_decoders", lambda _: {None: 2, "cuda": 1})
    monkeypatch.setattr(Decoder, "decode_packet", decode_unless_hardware)
    assert scan_with_device(Device(allows_hardware_decoding=True)).standing_out
    assert hardware_packets
    assert query_database(tmp_path / "out", "select status from files") == [("ok",)]
