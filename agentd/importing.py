"""Import thousands of modules with less overhead."""

from __future__ import annotations

import gc
from importlib import import_module
from types import ModuleType

_ROOMY_FRAME_SLOTS = 1 << 16


def import_large(name: str) -> ModuleType:
    """Import a module that brings in a great many others, all of which stay for the life of the process."""
    gc.disable()  # Collecting now, or scanning these objects later in the middle of a review, only wastes time.
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


# CPython keeps frames in small chunks, and maps and unmaps one whenever a call crosses a chunk's end. The SDK's nested
# imports do that 7,000 times, which is a tenth of their time. A large frame gets a chunk with room for them all.
import_large.__code__ = import_large.__code__.replace(co_stacksize=_ROOMY_FRAME_SLOTS)
