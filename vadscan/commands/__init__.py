"""One module for each command other than `scan` and `report`, which are in `vadscan.pipeline`."""
