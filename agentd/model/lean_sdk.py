"""Have the SDK import what is used, and not its thousands of generated types.

They are most of its import time and a quarter of a daemon's memory, and only the `__init__` of each package asks for
them all. So each name is fetched, when first wanted, from where that file would take it. Any other runs the file.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from importlib import import_module, util
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_DEFERRED = re.compile(r"anthropic(\.types(\..*)?)?")
_IMPORT = re.compile(r"^from (\.\w[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_NAME = re.compile(r"(\w+)(?: as (\w+))?")


def defer_imports() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _DEFERRED.fullmatch(name) else None
        if spec and isinstance(spec.loader, SourceFileLoader) and spec.submodule_search_locations:
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        homes = {
            alias or original: (home, original)
            for home, names in _IMPORT.findall(self.get_source(self.name) or "")
            for original, alias in _NAME.findall(names)
        }

        ran = False

        def fetch(name: str) -> object:
            nonlocal ran
            if name in homes:
                home, original = homes[name]
                setattr(module, name, getattr(import_module(home, self.name), original))
            elif name.startswith("__") and name != "__all__":
                raise AttributeError(name)  # `inspect` and the like ask every module for these.
            elif util.find_spec(f"{self.name}.{name}"):
                return import_module(f"{self.name}.{name}")
            elif ran:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            else:
                ran = True
                SourceFileLoader.exec_module(self, module)
            return getattr(module, name)

        vars(module)["__getattr__"] = fetch
