"""Python runs this at the start of every process that a test starts, workers included."""

import os
import warnings

for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    warnings.filterwarnings("error", category=category, module="vadscan")

exec(os.environ.get("AT_STARTUP", ""))  # lets a test inject a fault into a library
