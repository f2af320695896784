"""A Python project of any size, whose modules call one another as a real one's do."""

from __future__ import annotations

import random

_CORE = 5000
_FUNCTION = '''

def compute_{module}_{number}(order, rate=1):
    """Work out one part of an order's price."""
    total = 0
    for item in order.items:
        if item.kind == "kind-{module}":
            total += item.price_{other} * rate
    if total > {number}:
        total -= compute_{other}_{number}(order)
    return total
'''


def generate(files: int, functions: int = 20) -> dict[str, str]:
    """Modules of 12 lines for each function, a hundred to a package.

    The first 5,000 are the same in any larger project, where the others call them as well as one another.
    """
    choose = random.Random(0).randrange
    contents = {}
    for module in range(files):
        others = [choose(min(files, _CORE) if module < _CORE else files) for _ in range(functions)]
        imports = "".join(
            f"from p{other // 100}.m{other} import compute_{other}_{n}\n" for n, other in enumerate(others)
        )
        bodies = "".join(_FUNCTION.format(module=module, number=n, other=other) for n, other in enumerate(others))
        contents[f"p{module // 100}/m{module}.py"] = imports + bodies
    return contents


def edit_six_files(contents: dict[str, str]) -> dict[str, str]:
    """Three functions changed in each of six modules, spread over the project."""
    return edit(contents, list(contents)[:: len(contents) // 6][:6], 3)


def edit(contents: dict[str, str], paths: list[str], functions: int = -1) -> dict[str, str]:
    """One line changed in that many functions of each module, or in all."""
    return {path: contents[path].replace("total -= compute", "total -= rate * compute", functions) for path in paths}
