import pytest

from vadscan.evaluation.labels import Label, read_labels


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "Labels;;;\r\n\r\nVideo;Duration (s);Start_S;END_S\r\n05.00.mp4;10;4,0;7,0\r\n;;;\r\n00.00.mp4;10;;\r\n",
            "utf-8-sig",
        ),
        ("end\tstart\tduration\tvideo\n0:07\t0:04\t10\t05.00.mp4\n\t\t10\t00.00.mp4\n", "utf-16"),
        ('sep=,\nvideo, duration_s, start_s, end_s\n"05.00.mp4", 10, "4,0", 7\n00.00.mp4,10\n', "cp1252"),
    ],
)
def test_read_labels_accepts_spreadsheet_dialects_and_encodings(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_labels(tmp_path / "a.csv") == {"05.00.mp4": Label([(4, 7)], length=10), "00.00.mp4": Label(length=10)}
