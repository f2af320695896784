"""Import thousands of modules without the garbage collector."""

from __future__ import annotations

import gc
from importlib import import_module
from types import ModuleType


def import_large(name: str) -> ModuleType:
    """Import a module that brings in a great many others, all of which stay for the life of the process."""
    gc.disable()  # Collecting now, or scanning these objects later in the middle of a review, only wastes time.
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
