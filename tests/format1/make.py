"""Generate output.zip with the first release: python tests/format1/make.py COMMAND

COMMAND runs vadscan 0.1.0 (commit 23626db, with av==18.1.1). The footage is synthetic, and the zip also contains the
files that were not deleted. The temporary directory's path is replaced by ROOT.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import synthetic_video

ENCODING = {"fps": 5, "gop": 10, "options": synthetic_video.H264_OPTIONS | {"preset": "medium", "crf": "30"}}


def main(root, *command):
    archive, output_directory = root / "archive", root / "out"

    def run_cli(*arguments):
        subprocess.run([*command, *arguments, "--out", output_directory], check=True, env=os.environ | {"TZ": "UTC"})

    def add_verdict(name, verdict, note):
        page_data = json.loads(
            (output_directory / "report.html").read_text().partition('id="data">')[2].partition("</script>")[0]
        )
        entry = next(card["entry"] for card in page_data["cards"] if name in card["entry"]["path"])
        entry |= {"verdict": verdict, "note": note, "decided": 1.8e9}
        (root / "verdicts.json").write_text(
            json.dumps({"format": 1, "archive": page_data["archive"], "verdicts": [entry]})
        )
        run_cli("report", "--verdicts", root / "verdicts.json")

    # Scanned at another sampling rate, confirmed and then deleted: that release omits it from the report.
    hidden_path = synthetic_video.write_video(
        archive / "shed_20260310_090000.mp4", 8, synthetic_video.create_fire(3, 5), scene=3, **ENCODING
    )
    run_cli("scan", archive, "--samples-per-second", "4")
    add_verdict("shed", "confirmed", "hidden by a change of rate")
    hidden_path.unlink()
    for start_s in (0, 10):
        synthetic_video.write_video(
            archive / f"gate_20260314_1400{start_s:02}.mp4",
            10,
            synthetic_video.create_fire(8, 12),
            start_offset_s=start_s,
            **ENCODING,
        )
    deleted_path = synthetic_video.write_video(
        archive / "yard_20260314_150000.mp4", 8, synthetic_video.create_fire(3, 5), scene=1, **ENCODING
    )
    overwritten_path = synthetic_video.write_video(
        archive / "ring" / "REC1.mp4", 8, synthetic_video.create_fire(2, 4), scene=2, **ENCODING
    )
    halves = [
        synthetic_video.write_video(
            root / "half.ts", 12, synthetic_video.create_walker(0, 12), scene=4, first_pts=pts, **ENCODING
        ).read_bytes()
        for pts in (0, 18_000)
    ]
    (archive / "door_20260314_100000.ts").write_bytes(b"".join(halves))
    options = ("--shortest-event", "2", "--location", "street", "--same-archive")
    run_cli("scan", archive, *options)
    add_verdict("gate", "confirmed", "across two files, said the café")
    add_verdict("yard", "dismissed", "since deleted")
    add_verdict("REC1", "confirmed", "since written over")
    deleted_path.unlink()
    synthetic_video.write_video(overwritten_path, 3, scene=2, **ENCODING)
    run_cli("scan", archive, *options)
    with sqlite3.connect(output_directory / "vadscan.db") as db:
        db.execute("update meta set value = replace(value, ?, 'ROOT')", [str(root)])
    db.execute("vacuum")
    for name in ("half.ts", "verdicts.json", "out/.lock"):
        (root / name).unlink(missing_ok=True)
    shutil.make_archive(Path(__file__).with_name("output"), "zip", root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory).resolve(), *sys.argv[1:])
