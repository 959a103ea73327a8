"""Sparing the garbage collector during a command's start, and during bulk work."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 50_000
_WHILE_STARTING = 500_000


def note_starting() -> None:
    """Searching freshly imported modules for garbage, and again at exit, takes a fifth of a short command's time."""
    gc.set_threshold(_WHILE_STARTING)
    atexit.register(gc.freeze)


def note_started() -> None:
    if gc.get_threshold()[0] == _WHILE_STARTING:
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)


@contextmanager
def fewer_collections() -> Iterator[None]:
    """At Python's own threshold, messages in flight grow old and set off full collections: a fifth of all our time."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _YOUNG_OBJECTS:
        yield
        return
    gc.set_threshold(_YOUNG_OBJECTS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
