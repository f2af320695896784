from collections import Counter

import pytest

from tests.support.direct import Direct


@pytest.fixture
def keyless(keyless):
    return Direct.of(keyless)


def pytest_terminal_summary(terminalreporter):
    reports = [each for outcome in ("passed", "failed") for each in terminalreporter.getreports(outcome)]
    kills = [noted for each in reports if "landed" in (noted := dict(each.user_properties))]
    if kills:
        terminalreporter.section(f"where {len(kills)} kills landed")
        places = Counter(each["landed"] for each in kills)
        places.update(f"with a process running: {kind}" for each in kills for kind in each["running"])
        for place, count in sorted(places.items()):
            terminalreporter.line(f"{count:4}  {place}")
