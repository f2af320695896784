"""A Python project of any size, whose modules call one another as a real one's do."""

from __future__ import annotations

import random

_FUNCTIONS = 20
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


def generate(files: int) -> dict[str, str]:
    """Modules of about 220 lines, a hundred to a package."""
    choose = random.Random(0).randrange
    contents = {}
    for module in range(files):
        others = [choose(files) for _ in range(_FUNCTIONS)]
        imports = "".join(
            f"from p{other // 100}.m{other} import compute_{other}_{n}\n" for n, other in enumerate(others)
        )
        functions = "".join(_FUNCTION.format(module=module, number=n, other=other) for n, other in enumerate(others))
        contents[f"p{module // 100}/m{module}.py"] = imports + functions
    return contents


def edit_six_files(contents: dict[str, str]) -> dict[str, str]:
    """Three functions changed in each of six modules, spread over the project."""
    paths = list(contents)[:: len(contents) // 6][:6]
    return {path: contents[path].replace("total -= compute", "total -= rate * compute", 3) for path in paths}
