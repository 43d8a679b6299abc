"""The outputs that earlier releases wrote: see format1/make.py and format2/make.py."""

import json
import shutil

from helpers.outputs import query_database
from helpers.paths import TESTS_DIRECTORY


def unpack_output(fixture_name, root):
    shutil.unpack_archive(TESTS_DIRECTORY / fixture_name / "output.zip", root)
    query_database(root / "out", "update meta set value = replace(value, 'ROOT', ?)", json.dumps(str(root))[1:-1])
    (root / "out" / "settings.toml").write_text("timezone = 'UTC'")
    return root / "out"
