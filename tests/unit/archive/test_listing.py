import os

import pytest
from helpers.command_line import assert_one_line_error, invoke_cli
from helpers.platforms import posix_only

from vadscan.archive.listing import walk_archive


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")


def test_non_video_files_are_skipped_and_counted(tmp_path):
    create_files(tmp_path, "a.mp4", "a.IDX", "a.mp4.thumb", "._a.mp4", "@eaDir/a.mp4/film.mp4", "b.mp4_")
    listing = walk_archive(tmp_path)
    assert (list(listing.files), listing.skipped_counts) == (["a.mp4"], {"not video": 3, "still being written": 1})


@posix_only
def test_listing_handles_links_cycles_and_special_files_without_duplicates(tmp_path):
    root = tmp_path / "archive"
    create_files(tmp_path, "archive/z/real.mp4", "elsewhere/far.mp4")
    for name, target in (
        ("a.mp4", "z/real.mp4"),
        ("again", "z"),
        ("z/loop", ".."),
        ("far", "../elsewhere"),
        ("dead", "no"),
    ):
        (root / name).symlink_to(target)
    (root / "self").symlink_to("self")
    os.link(root / "z/real.mp4", root / "z/same.mp4")
    os.mkfifo(root / "pipe.mp4")
    listing = walk_archive(root)
    assert sorted(listing.files) == ["far/far.mp4", "z/real.mp4"]
    assert sorted(listing.access_errors) == ["dead", "self"]


@pytest.mark.parametrize(
    ("extension", "expected_message"), [("JPG", "Images are not scanned"), ("zip", "unpack 6 files")]
)
def test_images_and_zip_files_are_reported_with_or_without_videos(tmp_path, stub_models, extension, expected_message):
    create_files(tmp_path / "a", *(f"1/2026-03-14/7/{index}.{extension}" for index in range(6)))
    assert_one_line_error(
        invoke_cli("scan", tmp_path / "a", "--out", tmp_path / "out"), expected_message, "1/2026-03-14/7"
    )
    create_files(tmp_path / "a", "2/a.mp4", *(f"2/{index}.jpg" for index in range(6)))
    (note,) = walk_archive(tmp_path / "a").describe_unsupported_files()
    assert expected_message in note
    assert "1/2026-03-14/7" in note
