"""Reading the database, the report and the exports of an output directory."""

import json
import sqlite3
from contextlib import closing

import av


def query_database(output_directory, sql, *parameters):
    with closing(sqlite3.connect(output_directory / "vadscan.db")) as connection, connection:
        return connection.execute(sql, parameters).fetchall()


def read_public_views(output_directory):
    """Return the rows of the `files`, `frame_scores` and `clips` views."""
    return [
        query_database(output_directory, f"select * from {view} order by 1, 2")
        for view in ("files", "frame_scores", "clips")
    ]


def read_page_data(output_directory):
    return json.loads(
        (output_directory / "report.html").read_text("utf-8").partition('id="data">')[2].partition("</script>")[0]
    )


def read_manifest_sources(directory):
    return json.loads((directory / "manifest.json").read_text())["sources"]


def read_playable_frames(directory):
    with av.open(directory / "playable.mp4") as container:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(video=0)]
