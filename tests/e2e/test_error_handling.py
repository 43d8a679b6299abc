"""Internal errors are not attributed to files. Each fault is injected into every process of a real scan."""

import pytest
from helpers import synthetic_video
from helpers.command_line import assert_one_line_error, run_cli
from helpers.outputs import query_database, read_public_views
from helpers.platforms import posix_only

INTERNAL_ERROR_MESSAGE = "a fault in vadscan or a library, not in your footage"


def inject_fault(module, function, statement):
    """Return environment variables that replace the body of `module.function` with `statement` at startup."""
    return {"AT_STARTUP": f"import {module}, os\ndef broken(*a, **k):\n    {statement}\n{module}.{function} = broken"}


def inject_model_fault(statement):
    return inject_fault("onnxruntime", "InferenceSession.run", statement)


@pytest.fixture
def scan_new_file(scanned_archive):
    """Yield a function that scans one new file, then assert that the stored results are unchanged."""
    views_before = read_public_views(scanned_archive / "out")
    synthetic_video.write_video(
        scanned_archive / "archive" / "new.mp4", 12, synthetic_video.create_walker(0, 12), scene=5
    )
    yield lambda env, *options: run_cli(
        "scan", scanned_archive / "archive", "--out", scanned_archive / "out", *options, env=env
    )
    assert read_public_views(scanned_archive / "out") == views_before


@pytest.mark.parametrize(
    ("fault_environment", "expected_message"),
    [
        (inject_fault("av", "open", "raise TypeError('no such keyword')"), "TypeError: no such keyword"),
        (inject_fault("av", "open", "raise ValueError('no such mode')"), "ValueError: no such mode"),
        (inject_fault("cv2", "calcOpticalFlowPyrLK", "raise OSError('no library')"), "no library"),
        (inject_model_fault("raise RuntimeError('the batch failed')"), "RuntimeError: the batch failed"),
        (inject_model_fault("os._exit(11)"), "new.mp4, which decodes without trouble"),
        (inject_fault("vadscan.archive.probe", "run_watchdog", "os._exit(11)"), "before it has read any file"),
        (inject_fault("av", "open", "import warnings; warnings.warn('old call', DeprecationWarning, 2)"), "old call"),
    ],
    ids=["probing", "opening", "motion", "a batch", "a crash in the model", "a crash at the start", "deprecation"],
)
def test_internal_error_exits_with_one_line_and_marks_no_file_as_failed(
    scan_new_file, fault_environment, expected_message
):
    assert_one_line_error(scan_new_file(fault_environment), INTERNAL_ERROR_MESSAGE, expected_message)


def test_verbose_prints_worker_traceback(scan_new_file):
    result = scan_new_file(inject_model_fault("raise RuntimeError('the batch failed')"), "--verbose")
    assert (result.returncode, "Traceback" in result.stderr, "image_encoder.py" in result.stderr) == (1, True, True)


def test_internal_error_in_media_extraction_fails_and_preserves_report(scanned_archive):
    for image_path in (scanned_archive / "out" / "media").glob("*.jpg"):
        image_path.unlink()
    original_report = (scanned_archive / "out" / "report.html").read_bytes()
    result = run_cli(
        "report",
        "--out",
        scanned_archive / "out",
        env=inject_fault("cv2", "imencode", "raise TypeError('no such flag')"),
    )
    assert_one_line_error(result, INTERNAL_ERROR_MESSAGE, "no such flag")
    assert (scanned_archive / "out" / "report.html").read_bytes() == original_report


def test_decoder_crash_is_attributed_to_the_file(scanned_archive):
    synthetic_video.write_video(scanned_archive / "archive" / "new.mp4", 2, scene=5)
    crash_environment = inject_fault("vadscan.media.frames", "Decoder.drain_frames", "os._exit(11)")
    assert (
        run_cli("scan", scanned_archive / "archive", "--out", scanned_archive / "out", env=crash_environment).returncode
        == 3
    )
    assert query_database(scanned_archive / "out", "select path, detail from files where status != 'ok'") == [
        ("new.mp4", "it crashed or hung the decoder")
    ]


@pytest.mark.parametrize(
    "statement",
    [
        "bytearray(2**60)",
        "raise RuntimeError('Failed to allocate memory for requested buffer of size 9')",
        pytest.param("os.kill(os.getpid(), 9)", marks=posix_only),
    ],
)
def test_out_of_memory_error_suggests_jobs_option(scan_new_file, statement):
    assert_one_line_error(scan_new_file(inject_model_fault(statement)), "memory", "--jobs")
