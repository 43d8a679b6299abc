"""Tuning of the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

GC_THRESHOLD_OBJECT_COUNT = 100_000  # net allocations between garbage collections


@contextmanager
def reduce_gc_frequency() -> Iterator[None]:
    """Raise the garbage collection threshold, so that a large catalog's millions of objects are traversed rarely."""
    thresholds = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD_OBJECT_COUNT)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
